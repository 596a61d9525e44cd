#include "hooks/watch/maps.h"

#include "base/lock.h"
#include "base/syscall.h"
#include "hooks/watch/config.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/ioctl.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/vfs.h>

/* This is struct procmap_query, which older headers lack. */
struct query {
    uint64_t size, flags, address;
    uint64_t start, end, rights, page_size, offset, inode;
    uint32_t major, minor, name_size, build_id_size;
    uint64_t name, build_id;
};

#define QUERY_MAPPING _IOWR('f', 17, struct query)
enum { MAY_READ = 1, MAY_WRITE = 2, IS_SHARED = 8, COVERING_OR_NEXT = 0x10 };

enum { SMALLEST_HUGE_PAGE = 2 << 20 };

DEFINE_LOCK(buffer_lock);
static INHERITED struct maps_buffer shared_buffer;

/* A signal handler's mremap must not wait for the lock if the thread that it interrupted holds it. */
static __thread volatile bool in_query;
static __thread volatile bool in_series;
static __thread volatile long kept_fd = -1;

static INHERITED atomic_bool ioctl_missing;
static INHERITED atomic_bool huge_pages_seen;
static INHERITED atomic_bool proc_unreadable;

static bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static bool is_anonymous(uint64_t inode, const char *name)
{
    if (starts_with(name, "/anon_hugepage"))
        return true;
    if (inode)
        return false;
    return !*name || starts_with(name, "[heap]") || starts_with(name, "[anon:");
}

static bool is_shared_memory(const char *name)
{
    return starts_with(name, "/dev/shm/") || starts_with(name, "/dev/hugepages") ||
           starts_with(name, "/dev/zero") || starts_with(name, "[anon_shmem:");
}

static bool is_ordinary_file(const char *name)
{
    if (starts_with(name, "/dev/") || starts_with(name, "/sys/") || starts_with(name, "/dmabuf"))
        return false;
    return *name == '/';
}

static bool could_have_huge_pages(struct range range)
{
    return (range.start | range.end) % SMALLEST_HUGE_PAGE == 0;
}

/* libhugetlbfs puts the heap in such a file. No other process can open it by name, and so truncate it. */
static NOINLINE bool is_deleted_from_hugetlbfs(char *name)
{
    static const char suffix[] = " (deleted)";
    const size_t length = strlen(name);
    char *const last_slash = strrchr(name, '/');
    struct statfs filesystem = {0};

    if (!last_slash || length < sizeof suffix || strcmp(name + length - strlen(suffix), suffix) != 0)
        return false;
    *last_slash = '\0';
    SYS(statfs, name, &filesystem);
    *last_slash = '/';
    return filesystem.f_type == HUGETLBFS_MAGIC;
}

static enum mapping_kind classify(struct range range, uint64_t rights, uint64_t inode, char *name)
{
    if (!rights && !inode)
        return KIND_RESERVED;
    if (!(rights & MAY_READ) || !(rights & MAY_WRITE))
        return inode ? KIND_READ_ONLY : KIND_PROTECTED;
    if (starts_with(name, "[stack"))
        return KIND_STACK;

    const bool is_private = !(rights & IS_SHARED);
    if (is_private && is_anonymous(inode, name))
        return KIND_PRIVATE;
    if (is_private && could_have_huge_pages(range) && is_deleted_from_hugetlbfs(name))
        return KIND_PRIVATE;
    if (is_shared_memory(name) || is_ordinary_file(name))
        return is_private ? KIND_PRIVATE_FILE : KIND_SHARED;
    return KIND_DEVICE;
}

/* Returns 0 or -errno. -ENOENT means no such mapping, and -ENOTTY that the kernel is too old. */
static long query_by_ioctl(long fd, uintptr_t address, struct mapping *mapping)
{
    struct query query = {
        .size = sizeof query,
        .flags = COVERING_OR_NEXT,
        .address = address,
        .name_size = sizeof shared_buffer.text,
        .name = (uintptr_t)shared_buffer.text,
    };

    ASSERT_LOCKED(&buffer_lock);
    if (load_relaxed(ioctl_missing))
        return -ENOTTY;
    shared_buffer.text[0] = '\0';

    const long result = SYS(ioctl, fd, QUERY_MAPPING, &query);
    if (result == -ENOTTY || result == -EPERM || result == -ENOSYS) /* A sandbox may give the last two. */
        store_relaxed(ioctl_missing, true);
    if (result != 0)
        return result;

    const struct range range = {query.start, query.end};
    *mapping = (struct mapping){range, classify(range, query.rights, query.inode, shared_buffer.text), false};
    if (query.page_size > sys_page_size() && mapping->kind != KIND_READ_ONLY)
        store_relaxed(huge_pages_seen, true);
    return 0;
}

/* Reads a number, and moves `*cursor` past it and past the separator that follows. */
static uint64_t parse_number(const char **cursor, uint32_t base)
{
    const char *text = *cursor;
    uint64_t value = 0;

    for (;; text++) {
        if (*text >= '0' && *text <= '9')
            value = value * base + (uint64_t)(*text - '0');
        else if (*text >= 'a' && *text <= 'f')
            value = value * base + (uint64_t)(*text - 'a' + 10);
        else
            break;
    }
    if (*text)
        text++;
    *cursor = text;
    return value;
}

/* The text is like "rw-p". */
static uint64_t parse_rights(const char *text)
{
    uint64_t rights = 0;

    if (text[0] == 'r')
        rights |= MAY_READ;
    if (text[1] == 'w')
        rights |= MAY_WRITE;
    if (text[3] == 's')
        rights |= IS_SHARED;
    return rights;
}

/* `line` is "start-end rights offset major:minor inode name". Returns whether it ends above `address`. */
static bool parse_line(char *line, uintptr_t address, struct mapping *mapping)
{
    const char *text = line;
    const size_t rights_length = strlen("rw-p ");

    mapping->range.start = parse_number(&text, 16);
    mapping->range.end = parse_number(&text, 16);
    if (mapping->range.end <= address || strlen(text) < rights_length)
        return false;

    const uint64_t rights = parse_rights(text);
    text += rights_length;
    parse_number(&text, 16); /* offset */
    parse_number(&text, 16); /* major */
    parse_number(&text, 16); /* minor */

    const uint64_t inode = parse_number(&text, 10);
    char *name = line + (text - line) + strspn(text, " ");
    mapping->kind = classify(mapping->range, rights, inode, name);
    mapping->watched = false;

    /* The list does not give the page size, so any file that is aligned to huge pages may have them. */
    if (*name == '/' && could_have_huge_pages(mapping->range))
        store_relaxed(huge_pages_seen, true);
    return true;
}

/*
 * Finds the first mapping that ends above `address`. With a `visit`, it shows that each one and finds none.
 */
static bool search_list(long fd, struct maps_buffer *buffer, uintptr_t address, struct mapping *mapping,
                        mapping_visitor *visit, void *context)
{
    size_t length = 0;

    for (;;) {
        const long got = SYS(read, fd, buffer->text, sizeof buffer->text);

        if (got <= 0 && got != -EINTR)
            return false;
        for (long i = 0; i < got; i++) {
            if (buffer->text[i] != '\n') {
                if (length < sizeof buffer->line - 1) /* Only the start of a long name matters. */
                    buffer->line[length++] = buffer->text[i];
                continue;
            }
            buffer->line[length] = '\0';
            length = 0;
            if (!parse_line(buffer->line, address, mapping))
                continue;
            if (!visit)
                return true;
            visit(mapping, context);
        }
    }
}

/*
 * No descriptor is kept past the return to the program, which could close it. /proc/self would
 * be empty once the main thread has ended.
 */
static long open_list(void)
{
    return SYS(openat, AT_FDCWD, "/proc/thread-self/maps", O_RDONLY | O_CLOEXEC);
}

static bool query_file(uintptr_t address, struct mapping *mapping)
{
    const long fd = kept_fd >= 0 ? kept_fd : open_list();

    store_relaxed(proc_unreadable, fd < 0);
    if (fd < 0)
        return false;
    lock_acquire(&buffer_lock);
    const long result = query_by_ioctl(fd, address, mapping);
    const bool must_read = result != 0 && result != -ENOENT;
    const bool found =
        must_read ? search_list(fd, &shared_buffer, address, mapping, NULL, NULL) : result == 0;
    lock_release(&buffer_lock);

    /* A file that has been read is no longer at its start. */
    kept_fd = in_series && !must_read ? fd : -1;
    if (kept_fd < 0)
        SYS(close, fd);
    return found;
}

void maps_begin_series(void)
{
    in_series = true;
}

void maps_end_series(void)
{
    in_series = false;
    in_query = true;
    if (kept_fd >= 0)
        SYS(close, kept_fd);
    kept_fd = -1;
    in_query = false;
}

bool maps_query(uintptr_t address, struct mapping *mapping)
{
    if (in_query)
        return false;
    in_query = true;
    const bool found = query_file(address, mapping);
    in_query = false;
    return found;
}

bool maps_visit_with(struct maps_buffer *buffer, mapping_visitor *visit, void *context)
{
    const long fd = open_list();
    struct mapping mapping;

    if (fd < 0)
        return false;
    search_list(fd, buffer, 0, &mapping, visit, context);
    SYS(close, fd);
    return true;
}

bool maps_visit(mapping_visitor *visit, void *context)
{
    if (in_query)
        return false;
    in_query = true;
    lock_acquire(&buffer_lock);
    const bool visited = maps_visit_with(&shared_buffer, visit, context);
    lock_release(&buffer_lock);
    in_query = false;
    return visited;
}

bool maps_are_listed(void)
{
    return load_relaxed(ioctl_missing);
}

bool maps_huge_pages_seen(void)
{
    return load_relaxed(huge_pages_seen);
}

struct layer_status maps_status(void)
{
    if (load_relaxed(proc_unreadable))
        return (struct layer_status){false, "/proc cannot be read, so no new mapping is cached"};
    return (struct layer_status){hooks_armed, ""};
}

/* Asks the kernel about a mapping: by PROCMAP_QUERY on Linux 6.11 and later, else by reading the whole list.
 */
#include "hooks/internal.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/ioctl.h>
#include <string.h>

/* struct procmap_query, which older headers lack. */
struct query {
    uint64_t size, flags, address;
    uint64_t start, end, rights, page_size, offset, inode;
    uint32_t major, minor, name_size, build_id_size;
    uint64_t name, build_id;
};

#define QUERY_MAPPING _IOWR('f', 17, struct query)
enum { MAY_READ = 1, MAY_WRITE = 2, IS_SHARED = 8, COVERING_OR_NEXT = 0x10 };
enum { NAME_SIZE = 4096, LINE_SIZE = 256 };

/* The lock guards these buffers, which would not fit on a small stack. */
static struct lock buffer_lock;
static char buffer[NAME_SIZE], line[LINE_SIZE];

static __thread volatile bool
    inside; /* a signal handler's mremap must not wait for the thread it interrupted */

static atomic_bool no_query, huge_pages_seen, unreadable;

static bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static enum mapping_kind classify(uint64_t rights, uint64_t inode, const char *name)
{
    const bool anonymous_huge = starts_with(name, "/anon_hugepage");
    const bool plain_memory = starts_with(name, "/dev/shm/") || starts_with(name, "/dev/hugepages") ||
                              starts_with(name, "/dev/zero") || starts_with(name, "[anon_shmem:");

    if ((rights & (MAY_READ | MAY_WRITE)) != (MAY_READ | MAY_WRITE))
        return !rights && !inode ? KIND_RESERVED : KIND_READ_ONLY;
    if (starts_with(name, "[stack"))
        return KIND_STACK;
    if (!(rights & IS_SHARED) && (anonymous_huge || (!inode && (!*name || starts_with(name, "[heap]") ||
                                                                starts_with(name, "[anon:")))))
        return KIND_PRIVATE;
    return plain_memory || (*name == '/' && !starts_with(name, "/dev/") && !starts_with(name, "/sys/") &&
                            !starts_with(name, "/dmabuf"))
               ? KIND_SHARED
               : KIND_DEVICE;
}

static long ask(long fd, uintptr_t address, struct mapping *mapping)
{
    struct query query = {.size = sizeof query,
                          .flags = COVERING_OR_NEXT,
                          .address = address,
                          .name_size = NAME_SIZE,
                          .name = (uintptr_t)buffer};

    buffer[0] = '\0';
    const long result = SYS(ioctl, fd, QUERY_MAPPING, &query);
    if (result != 0)
        return result;
    *mapping = (struct mapping){{query.start, query.end}, classify(query.rights, query.inode, buffer), false};
    if (query.page_size > sys_page_size() && mapping->kind != KIND_READ_ONLY)
        poke(huge_pages_seen, true);
    return 0;
}

static uint64_t parse_number(const char **text, uint32_t base)
{
    uint64_t value = 0;

    for (; (**text >= '0' && **text <= '9') || (**text >= 'a' && **text <= 'f'); ++*text)
        value = value * base + (uint64_t)(**text <= '9' ? **text - '0' : **text - 'a' + 10);
    *text += **text != '\0';
    return value;
}

/* start-end rights offset major:minor inode name */
static bool parse_line(const char *text, uintptr_t address, struct mapping *mapping)
{
    enum { SMALLEST_HUGE_PAGE = 2 << 20 };

    mapping->range.start = parse_number(&text, 16);
    mapping->range.end = parse_number(&text, 16);
    if (mapping->range.end <= address || strlen(text) < 5)
        return false;

    const uint64_t rights =
        (text[0] == 'r' ? MAY_READ : 0) | (text[1] == 'w' ? MAY_WRITE : 0) | (text[3] == 's' ? IS_SHARED : 0);
    text += 5;
    for (uint32_t field = 0; field < 3; field++)
        parse_number(&text, 16);
    const uint64_t inode = parse_number(&text, 10);
    text += strspn(text, " ");
    mapping->kind = classify(rights, inode, text);
    mapping->watched = false;
    if (*text == '/' && (mapping->range.start | mapping->range.end) % SMALLEST_HUGE_PAGE == 0)
        poke(huge_pages_seen, true); /* the list does not give the page size */
    return true;
}

/* Stops at the first mapping above `address`, or with `enough` at the first of which it says so. */
static bool read_list(long fd, uintptr_t address, struct mapping *mapping,
                      bool (*enough)(const struct mapping *))
{
    size_t length = 0;

    for (long got; (got = SYS(read, fd, buffer, sizeof buffer)) > 0 || got == -EINTR;) {
        for (long i = 0; i < got; i++) {
            if (buffer[i] != '\n') {
                line[length] = buffer[i];
                length += length < LINE_SIZE - 1;
                continue;
            }
            line[length] = '\0';
            length = 0;
            if (parse_line(line, address, mapping) && (!enough || enough(mapping)))
                return true;
        }
    }
    return false;
}

/* Opened each time, since a descriptor of ours could be closed under us. /proc/self is empty once main has
 * ended. */
static long open_list(void)
{
    return SYS(openat, AT_FDCWD, "/proc/thread-self/maps", O_RDONLY | O_CLOEXEC);
}

static bool query_file(uintptr_t address, struct mapping *mapping)
{
    const long fd = open_list();

    poke(unreadable, fd < 0);
    if (fd < 0)
        return false;
    lock_take(&buffer_lock);
    const long answer = peek(no_query) ? -ENOTTY : ask(fd, address, mapping);
    const bool found = answer == 0 || (answer != -ENOENT && read_list(fd, address, mapping, NULL));
    lock_drop(&buffer_lock);
    if (answer == -ENOTTY)
        poke(no_query, true);
    SYS(close, fd);
    return found;
}

bool maps_query(uintptr_t address, struct mapping *mapping)
{
    if (inside)
        return false;
    inside = true;
    const bool found = query_file(address, mapping);
    inside = false;
    return found;
}

static uintptr_t last_end;
static uint32_t seams_left;

static bool count_seam(const struct mapping *mapping)
{
    seams_left -= mapping->kind == KIND_PRIVATE && mapping->range.start == last_end;
    last_end = mapping->kind == KIND_PRIVATE ? mapping->range.end : 0;
    return seams_left == 0;
}

bool maps_have_seams(uint32_t count)
{
    const long fd = open_list();
    struct mapping mapping;

    if (fd < 0)
        return false;
    inside = true;
    lock_take(&buffer_lock);
    last_end = 0;
    seams_left = count;
    const bool so_many = read_list(fd, 0, &mapping, count_seam);
    lock_drop(&buffer_lock);
    inside = false;
    SYS(close, fd);
    return so_many;
}

uint64_t hooks_fingerprint(struct range range)
{
    const uint64_t present_and_frame = UINT64_C(1) << 63 | ((UINT64_C(1) << 55) - 1);
    const long fd = SYS(openat, AT_FDCWD, "/proc/thread-self/pagemap", O_RDONLY | O_CLOEXEC);
    const uint64_t end = (range.end - 1) / sys_page_size() + 1;
    uint64_t page = range.start / sys_page_size(), digest = 1, words[64] = {0};

    if (fd < 0)
        return 0;
    while (page < end) {
        const uint64_t count = smaller(end - page, COUNT_OF(words));
        if (SYS(pread64, fd, words, count * sizeof *words, page * sizeof *words) !=
            (long)(count * sizeof *words))
            break;
        for (uint64_t i = 0; i < count; i++)
            digest = scramble(digest ^ digest >> 29) + (words[i] & present_and_frame);
        page += count;
    }
    SYS(close, fd);
    return page == end ? larger(digest, 1) : 0;
}

void maps_forked(void)
{
    buffer_lock.word = 0;
}

bool maps_huge_pages_seen(void)
{
    return peek(huge_pages_seen);
}

struct layer_status maps_status(void)
{
    if (peek(unreadable))
        return (struct layer_status){false, "/proc cannot be read, so no new mapping is cached"};
    return (struct layer_status){hooks_armed, ""};
}

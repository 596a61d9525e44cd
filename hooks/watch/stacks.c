#include "hooks/watch/stacks.h"

#include "base/assert.h"
#include "base/fork.h"
#include "base/syscall.h"
#include "hooks/watch/descriptor.h"
#include "hooks/watch/known_mappings.h"
#include "hooks/watch/threads.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/auxv.h>
#include <sys/resource.h>
#include <sys/stat.h>

enum { MAX_UNRECORDED = 4096 };
/* It takes a system call to check each unrecorded thread. Beyond a burst, each mapping pays for so many. */
enum { CHECKS_PER_MAPPING = 8, CHECKS_IN_A_BURST = 4096 };

/* The kernel maps nothing else this far below a main stack that has no limit. */
#define LARGEST_MAIN_STACK (UINT64_C(4) << 30)

struct unrecorded_thread {
    long id;
    uintptr_t robust_list; /* The kernel knows this address, which lies in the thread's descriptor. */
    struct range stack;    /* It is empty if the descriptor could not be read. */
};

static INHERITED struct range main_stack;

/* `known_mappings_lock` guards these four. The buffer would not fit on a small stack. */
static INHERITED struct unrecorded_thread unrecorded[MAX_UNRECORDED];
static PER_PROCESS uint32_t unrecorded_count;
static PER_PROCESS uint32_t unpaid_checks;
static INHERITED _Alignas(struct dirent64) char task_entries[4096];

void stacks_init(void)
{
    const uintptr_t top = range_round(getauxval(AT_RANDOM), 1, sys_page_size()).end;
    struct rlimit limit = {0};

    getrlimit(RLIMIT_STACK, &limit);
    main_stack.start = (top - min_u64(min_u64(limit.rlim_cur, LARGEST_MAIN_STACK), top)) & -sys_page_size();
    main_stack.end = top;
}

/* Returns false if the thread has gone. One that runs no code of libc's leaves `*robust_list` at 0. */
static bool ask_for_robust_list(long id, uintptr_t *robust_list)
{
    size_t size;

    *robust_list = 0;
    return SYS(get_robust_list, id, robust_list, &size) != -ESRCH;
}

static void drop_outdated_threads(void)
{
    for (uint32_t i = unrecorded_count; i-- > 0;) {
        uintptr_t robust_list;
        const bool exists = ask_for_robust_list(unrecorded[i].id, &robust_list);

        if (!exists || robust_list != unrecorded[i].robust_list || threads_is_recorded(unrecorded[i].id))
            unrecorded[i] = unrecorded[--unrecorded_count];
    }
}

/*
 * Whether the main thread, the recorded ones and those in `unrecorded` are all that there are. The kernel
 * gives the number of threads as a count of links, which costs the same for any number. Every thread that is
 * counted here is seen both before and after that.
 */
static bool all_threads_are_known(uint32_t recorded, uint32_t ended_before)
{
    enum { LINKS_OF_AN_EMPTY_FOLDER = 2 };
    struct stat status = {0};

    SYS(newfstatat, AT_FDCWD, "/proc/self/task", &status, 0);
    drop_outdated_threads();

    const int64_t known = 1 + (int64_t)recorded + unrecorded_count - (threads_ended() - ended_before);
    return known > 0 && (int64_t)status.st_nlink == known + LINKS_OF_AN_EMPTY_FOLDER;
}

/* Returns false if there is no room for the thread. An id of 0 stands for "." or "..". */
static bool add_if_unrecorded(long id, long process_id)
{
    struct unrecorded_thread thread = {.id = id};

    if (!id || id == process_id || threads_is_recorded(id) || !ask_for_robust_list(id, &thread.robust_list))
        return true;
    if (unrecorded_count == MAX_UNRECORDED)
        return false;
    if (thread.robust_list)
        thread.stack = descriptor_other_stack(thread.robust_list);
    unrecorded[unrecorded_count++] = thread;
    return true;
}

static long parse_thread_id(const char *name)
{
    long id = 0;

    for (; *name >= '0' && *name <= '9'; name++)
        id = id * 10 + (*name - '0');
    return id;
}

/* Returns whether the list is complete. */
static bool list_unrecorded_threads(void)
{
    const long fd = SYS(openat, AT_FDCWD, "/proc/self/task", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    const long process_id = SYS(getpid, 0);
    bool complete = true;
    long got;

    if (fd < 0)
        return false;
    unrecorded_count = 0;
    while ((got = SYS(getdents64, fd, task_entries, sizeof task_entries)) > 0) {
        for (long offset = 0; offset < got;) {
            const char *entry = &task_entries[offset];
            const long id = parse_thread_id(entry + offsetof(struct dirent64, d_name));

            complete &= add_if_unrecorded(id, process_id);
            offset += ((const struct dirent64 *)entry)->d_reclen;
        }
    }
    SYS(close, fd);
    return complete && got == 0;
}

/* Returns false if that fails, or would cost too much. */
static bool update_unrecorded_threads(uint32_t recorded, uint32_t ended_before)
{
    unpaid_checks -= (uint32_t)min_u64(unpaid_checks, CHECKS_PER_MAPPING);
    if (unpaid_checks > CHECKS_IN_A_BURST)
        return false;
    unpaid_checks += unrecorded_count;
    return all_threads_are_known(recorded, ended_before) || list_unrecorded_threads();
}

/* Returns whether the stack holds the address, and narrows the mapping either way. */
static bool narrow_at(struct mapping *mapping, uintptr_t address, struct range stack, enum mapping_kind kind)
{
    if (!range_contains(stack, address)) {
        mapping->range = range_without(mapping->range, stack, address);
        return false;
    }
    mapping->range = range_intersection(mapping->range, stack);
    mapping->kind = kind;
    return true;
}

static void narrow_at_unrecorded_stacks(struct mapping *mapping, uintptr_t address)
{
    const struct range whole = mapping->range;

    for (uint32_t i = 0; i < unrecorded_count; i++) {
        struct range stack = unrecorded[i].stack;

        if (!stack.end && range_contains(whole, unrecorded[i].robust_list))
            stack = whole;
        if (narrow_at(mapping, address, stack, KIND_UNRECORDED_STACK))
            return;
    }
}

/* The main thread has a stack of glibc's only if it is what was left of another thread by a fork. */
static struct range unrecorded_own_stack(void)
{
    if (threads_is_self_recorded())
        return (struct range){0, 0};
    return descriptor_own_stack();
}

void stacks_narrow(struct mapping *mapping, uintptr_t address)
{
    ASSERT(known_mappings_locked() && mapping->kind == KIND_PRIVATE);
    if (narrow_at(mapping, address, main_stack, KIND_STACK))
        return;
    if (narrow_at(mapping, address, unrecorded_own_stack(), KIND_UNRECORDED_STACK))
        return;

    const uint32_t ended_before = threads_ended();
    const struct thread_survey survey = threads_survey(address);
    mapping->range = range_intersection(mapping->range, survey.range);
    if (survey.on_stack)
        mapping->kind = KIND_STACK;
    else if (update_unrecorded_threads(survey.running, ended_before))
        narrow_at_unrecorded_stacks(mapping, address);
    else
        mapping->kind = KIND_UNRECORDED_STACK; /* It may be one. */
}

void stacks_notice_caller(void)
{
    static __thread bool noticed;

    if (likely(noticed))
        return;
    noticed = true;

    const struct range stack = unrecorded_own_stack();
    if (stack.end)
        known_mappings_forget(stack);
}

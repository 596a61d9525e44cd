/*
 * The mlockall interposer. fimrc's tables and stacks are large and sparse, so locking them would make many
 * megabytes resident and count them against the program's limit. This locks every other mapping instead.
 *
 * It owns no state and takes `buffer_lock`. Nothing in fimrc refers to it, so it has no header.
 */
#include "base/reserve.h"
#include "base/service_arena.h"
#include "base/syscall.h"
#include "hooks/watch/config.h"
#include "hooks/watch/maps.h"
#include "hooks/watch/next.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/resource.h>

static uint64_t memlock_limit(void)
{
    struct rlimit limit;

    return getrlimit(RLIMIT_MEMLOCK, &limit) == 0 ? limit.rlim_cur : 0;
}

/* glibc reserves a whole aligned heap for a thread, and makes only its start accessible. */
static bool is_reapers_room_to_grow(const struct mapping *mapping)
{
    return mapping->kind == KIND_RESERVED && service_arena_ends_at(mapping->range.end);
}

static bool is_programs(const struct mapping *mapping)
{
    return !reserve_covers(mapping->range) && !is_reapers_room_to_grow(mapping);
}

static void add_programs_bytes(const struct mapping *mapping, void *total)
{
    if (is_programs(mapping))
        *(uint64_t *)total += range_size(mapping->range);
}

static void unlock_if_ours(const struct mapping *mapping, void *unused)
{
    (void)unused;
    if (reserve_covers(mapping->range))
        SYS(munlock, mapping->range.start, range_size(mapping->range));
}

/* Like mlockall, this ignores the pages that cannot be made resident. */
static void lock(struct range range, int flags)
{
    if (flags & MCL_ONFAULT)
        SYS(mlock2, range.start, range_size(range), MLOCK_ONFAULT);
    else
        SYS(mlock, range.start, range_size(range));
}

static void lock_if_programs(const struct mapping *mapping, void *flags)
{
    if (is_programs(mapping))
        lock(mapping->range, *(const int *)flags);
}

/* A thread of the program may come to share that heap, so it is locked too if the limit has room left. */
static void lock_if_room_to_grow(const struct mapping *mapping, void *flags)
{
    if (is_reapers_room_to_grow(mapping))
        lock(mapping->range, *(const int *)flags);
}

EXPORT int mlockall(int flags)
{
    const int saved_errno = errno;
    uint64_t programs_bytes = 0;

    if (!next_find()) {
        errno = ENOMEM;
        return -1;
    }
    if (!hooks_armed || !(flags & MCL_CURRENT) || !maps_visit(add_programs_bytes, &programs_bytes))
        return next_calls.mlockall(flags);

    /* This has the kernel check the flags and the program's rights, and makes nothing resident. */
    if (next_calls.mlockall(flags | MCL_ONFAULT) != 0 &&
        (errno != ENOMEM || programs_bytes > memlock_limit()))
        return -1;
    if (flags & MCL_FUTURE)
        next_calls.mlockall(flags & ~MCL_CURRENT);
    maps_visit(unlock_if_ours, NULL);
    maps_visit(lock_if_programs, &flags);
    maps_visit(lock_if_room_to_grow, &flags);
    errno = saved_errno;
    return 0;
}

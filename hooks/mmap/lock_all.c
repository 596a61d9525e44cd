/*
 * The mlockall interposer. fimrc's tables are large and sparse, so locking them would make many megabytes
 * resident and count them against the program's limit. This locks every other mapping instead.
 *
 * It owns no state and takes `buffer_lock`. Nothing in fimrc refers to it, so it has no header.
 */
#include "base/reserve.h"
#include "base/syscall.h"
#include "hooks/watch/config.h"
#include "hooks/watch/maps.h"
#include "hooks/watch/next.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/resource.h>

static void add_programs_bytes(const struct mapping *mapping, void *total)
{
    if (!reserve_covers(mapping->range))
        *(uint64_t *)total += range_size(mapping->range);
}

static void unlock_if_ours(const struct mapping *mapping, void *unused)
{
    (void)unused;
    if (reserve_covers(mapping->range))
        SYS(munlock, mapping->range.start, range_size(mapping->range));
}

/* Like mlockall, this ignores the pages that cannot be made resident. */
static void lock_unless_ours(const struct mapping *mapping, void *flags)
{
    if (reserve_covers(mapping->range))
        return;
    if (*(const int *)flags & MCL_ONFAULT)
        SYS(mlock2, mapping->range.start, range_size(mapping->range), MLOCK_ONFAULT);
    else
        SYS(mlock, mapping->range.start, range_size(mapping->range));
}

static bool is_within_limit(uint64_t bytes)
{
    struct rlimit limit;

    return getrlimit(RLIMIT_MEMLOCK, &limit) == 0 && bytes <= limit.rlim_cur;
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
        (errno != ENOMEM || !is_within_limit(programs_bytes)))
        return -1;
    if (flags & MCL_FUTURE)
        next_calls.mlockall(flags & ~MCL_CURRENT);
    maps_visit(unlock_if_ours, NULL);
    maps_visit(lock_unless_ours, &flags);
    errno = saved_errno;
    return 0;
}

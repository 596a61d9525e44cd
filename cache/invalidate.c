#include "cache/invalidate.h"

#include "cache/core/alarm.h"
#include "cache/core/deferred.h"
#include "cache/core/entry.h"
#include "cache/core/mutex.h"
#include "cache/core/tree.h"

bool cache_may_overlap(struct range range)
{
    struct walk walk;

    if (range.start >= range.end || !cache_is_running())
        return false;
    if (range_size(range) <= SHORT_RANGE && cache_surely_clear(range))
        return false;
    return tree_overlapping(&walk, range) || !tree_walk_valid(&walk);
}

void cache_invalidate(struct range range, enum cause cause)
{
    if (!cache_may_overlap(range))
        return;
    if (!table_mutex_try_acquire()) {
        deferred_add(range, cause);
        alarm_wake();
        return;
    }
    entry_invalidate_overlapping(range, cause);
    const bool anything_to_close = lists.close_queue != 0;
    table_mutex_release();
    if (anything_to_close)
        alarm_wake();
}

#include "cache/invalidate.h"

#include "cache/core/alarm.h"
#include "cache/core/deferred.h"
#include "cache/core/entry.h"
#include "cache/core/mutex.h"
#include "cache/core/table.h"
#include "cache/core/tree.h"

/* The smallest entry may pin a whole page of this size. */
enum { HUGE_PAGE = 2 << 20 };

/* To wake the reaper at once would cost about as much as to release entries of up to this size. */
enum { MOST_LINGERING_BYTES = 1 << 20 };

bool cache_may_overlap(struct range range)
{
    if (range.start >= range.end || !cache_is_running())
        return false;
    if (range_size(range) <= SHORT_RANGE && cache_surely_clear(range))
        return false;
    return !tree_surely_clear(range);
}

bool cache_may_pin(struct range range)
{
    struct walk walk;

    if (!cache_may_overlap(range))
        return false;
    FOR_OVERLAPPING (entry, &walk, range)
        if (!entry->policy.subscription)
            return true;
    return !tree_walk_valid(&walk);
}

size_t cache_largest_entry(struct range range)
{
    struct walk walk;
    size_t largest = 0;

    if (!cache_may_overlap(range))
        return 0;
    FOR_OVERLAPPING (entry, &walk, range)
        if (entry_is_valid(entry))
            largest = max_u64(largest, range_size(entry_range(entry)));
    return largest;
}

size_t cache_bytes_under(struct range range)
{
    struct walk walk;
    size_t bytes = 0;

    if (!cache_may_overlap(range))
        return 0;
    FOR_OVERLAPPING (entry, &walk, range)
        if (!entry->policy.subscription && !entry_is_dormant(entry))
            bytes += max_u64(range_size(entry_range(entry)), HUGE_PAGE);
    if (!tree_walk_valid(&walk))
        return range_size(range);
    return min_u64(bytes, range_size(range));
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
    const uint64_t ended_bytes = entry_invalidate_overlapping(range, cause);
    const bool anything_to_close = lists.close_queue != 0;
    table_mutex_release();
    if (anything_to_close && ended_bytes <= MOST_LINGERING_BYTES)
        alarm_wake_soon();
    else if (anything_to_close)
        alarm_wake();
}

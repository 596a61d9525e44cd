#include "cache/core/evict.h"

#include "cache/core/close.h"
#include "cache/core/entry.h"
#include "cache/core/mutex.h"
#include "cache/core/table.h"

enum { NEWEST_SHARE = 16 };

static INHERITED struct cache_limits idle_limits = {UINT64_MAX, UINT64_MAX, UINT64_MAX, 0};

void evict_set_limits(struct cache_limits limits)
{
    ASSERT_TABLE_LOCKED();
    idle_limits = limits;
}

/* Returns the entry under the hand if it has not been used since the hand last passed, and otherwise NULL. */
static struct entry *advance_hand(void)
{
    struct entry *entry = entry_at(lists.idle_ring);
    const uint8_t use = atomic_fetch_and(&entry->ref.use, (uint8_t)~USE_REFERENCED);

    lists.idle_ring = entry->links.next;
    if (use & USE_REFERENCED)
        return NULL;
    return entry;
}

/* The newest entries lie just behind the hand, and have had no time to be used, so it stops short of them. */
static struct entry *sweep(void)
{
    struct entry *const oldest = entry_at(lists.idle_ring);
    struct entry *victim = NULL;

    for (uint64_t step = lists.idle.regions / NEWEST_SHARE; !victim && step < lists.idle.regions; step++)
        victim = advance_hand();
    if (victim)
        return victim;
    lists.idle_ring = index_of(oldest);
    return oldest;
}

static struct entry *choose_victim(bool for_returning_range)
{
    struct entry *victim = NULL;

    ASSERT(lists.idle_ring);
    if (for_returning_range)
        victim = advance_hand();
    if (!victim && lists.newcomer && !entry_was_reused(entry_at(lists.newcomer)))
        victim = entry_at(lists.newcomer);
    return victim ? victim : sweep();
}

bool evict_one(void)
{
    lists.newcomer = 0; /* Two new entries would otherwise go on taking each other's place. */
    while (lists.idle_ring)
        if (entry_try_evict(choose_victim(false), CAUSE_EVICTED))
            return true;
    return false;
}

static bool over_limits(void)
{
    return lists.idle.bytes > idle_limits.bytes || lists.idle.regions > idle_limits.regions ||
           (lists.idle.pinned_bytes > idle_limits.pinned_bytes &&
            lists.idle.regions > idle_limits.spared_regions);
}

void evict_to_limits(struct entry *newcomer)
{
    const bool newcomer_unused = newcomer && !newcomer->policy.exempt && !entry_was_reused(newcomer);
    const bool newcomer_returning = newcomer && newcomer->policy.returning;
    bool evicted = false;

    ASSERT_TABLE_LOCKED();
    /* A victim that turns out to be held no longer counts as idle, and that may make room enough. */
    while (over_limits())
        evicted |= entry_try_evict(choose_victim(newcomer_returning), CAUSE_EVICTED);
    /* A provider's own cache would evict its oldest region. */
    if (newcomer_unused && entry_state(newcomer) == ENTRY_IDLE && !entry_partition(newcomer)->pinned_anyway)
        lists.newcomer = index_of(newcomer);
    table_stats.peak_idle_bytes = max_u64(table_stats.peak_idle_bytes, lists.idle.bytes);
    table_stats.peak_idle_regions = max_u64(table_stats.peak_idle_regions, lists.idle.regions);
    if (evicted)
        close_all_queued();
}

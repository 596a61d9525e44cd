#include "cache/flush.h"

#include "cache/core/close.h"
#include "cache/core/entry.h"
#include "cache/core/evict.h"
#include "cache/core/keys.h"
#include "cache/core/lock.h"
#include "cache/core/quarantine.h"
#include "cache/core/refcount.h"
#include "cache/core/table.h"
#include "cache/reaper.h"

enum exempt_entries { SPARE_EXEMPT, FLUSH_EXEMPT };

/* NULL stands for every partition. */
static bool belongs_to(const struct entry *entry, const struct partition *partition)
{
    return !partition || entry_partition(entry) == partition;
}

/* All the entries are invalidated before any is closed, so that one membarrier serves them all. */
static void flush(const struct partition *partition, enum exempt_entries exempt)
{
    table_lock();

    const struct entry_span span =
        partition ? lists.spans[partition->id] : (struct entry_span){.first = 1, .last = table.last_used};
    for (struct entry *entry = entry_at(span.first); entry <= entry_at(span.last); entry++)
        if (entry_is_valid(entry) && belongs_to(entry, partition) &&
            (exempt == FLUSH_EXEMPT || !entry->policy.exempt))
            entry_invalidate(entry, CAUSE_FLUSHED);
    for (struct entry *entry = entry_at(span.first); entry <= entry_at(span.last); entry++)
        while (belongs_to(entry, partition) && close_or_await(entry))
            continue;
    quarantine_release_ready();
    table_unlock();
}

void cache_flush(void)
{
    flush(NULL, FLUSH_EXEMPT);
}

void cache_flush_except_exempt(void)
{
    flush(NULL, SPARE_EXEMPT);
}

/* A provider's own cache would go on serving from it, where a new registration might fail. */
static bool stays_across_a_fork(const struct entry *entry)
{
    return entry_partition(entry)->pinned_anyway && (entry->policy.irreplaceable || refcount_sum(entry));
}

void cache_flush_pins(void)
{
    table_lock();
    FOR_EACH_ENTRY (entry)
        if (entry_is_valid(entry) && entry_partition(entry)->pins && !entry->policy.exempt &&
            !stays_across_a_fork(entry))
            entry_invalidate(entry, CAUSE_FLUSHED);
    table_unlock();
    cache_await_reaper_urgently();
}

void cache_partition_drain(const struct partition *partition)
{
    flush(partition, FLUSH_EXEMPT);
}

void cache_partition_close_inherited(const struct partition *partition)
{
    table_lock();
    close_unheld_abandoned(partition);
    table_unlock();
}

void cache_close_invalid(void)
{
    table_lock();
    close_all_queued();
    FOR_EACH_ENTRY (entry) {
        if (!lists.closing)
            break;
        while (entry_state(entry) == ENTRY_CLOSING && close_or_await(entry))
            continue;
    }
    table_unlock();
}

void cache_free_key(const void *domain, uint64_t key)
{
    table_lock();
    struct entry *entry = keys_next(domain, key, NULL);
    while (entry) {
        if (entry_is_valid(entry) && refcount_sum(entry) == 0)
            entry_try_evict(entry, CAUSE_DISPLACED);

        /* The chain may have changed while the lock was dropped, and then the search starts again. */
        const bool lock_was_dropped = close_or_await(entry);
        entry = keys_next(domain, key, lock_was_dropped ? NULL : entry);
    }
    table_unlock();
}

/* An exempt entry gives way too, last of all: a request that works without fimrc must work with it. */
static bool evict_exempt(void)
{
    FOR_EACH_ENTRY (entry)
        if (entry_state(entry) == ENTRY_IDLE && entry_try_evict(entry, CAUSE_EVICTED))
            return true;
    return false;
}

static bool others_are_closing(void)
{
    return lists.closing && !close_in_this_thread();
}

bool cache_evict_for_retry(uint64_t count, uint32_t *closes_seen)
{
    table_lock();
    for (; count && (close_next() || evict_one()); count--)
        close_queued(1);
    if (close_count() == *closes_seen && others_are_closing())
        close_await_any();
    if (close_count() == *closes_seen && evict_exempt())
        close_queued(1);

    const bool made_room = close_count() != *closes_seen;
    const bool can_make_more = close_next() || lists.idle_ring || others_are_closing();
    *closes_seen = close_count();
    table_unlock();
    return made_room || can_make_more;
}

uint32_t cache_closes(void)
{
    return close_count();
}

#include "cache/core/remote.h"

#include "base/clock.h"
#include "cache/core/alarm.h"
#include "cache/core/mutex.h"
#include "cache/core/table.h"

/* A costly region may be held this many times its registration's time before the hold counts as long. */
enum { HOLD_PER_COST = 100 };

static PER_PROCESS uint32_t first;

void remote_add(struct entry *entry, uint64_t cost_ns)
{
    ASSERT_TABLE_LOCKED();
    entry->policy.remote = entry_rights(entry) & entry_partition(entry)->remote_rights;
    if (!entry->policy.remote)
        return;

    const uint64_t long_hold_ns = max_u64(table.config.long_hold_ns, cost_ns * HOLD_PER_COST);
    const uint64_t long_hold_periods = max_u64(long_hold_ns / alarm_period_ns(ALARM_HOLDS), 1);
    entry->remote = (struct entry_remote){
        .next = first,
        .long_hold_periods = (uint16_t)min_u64(long_hold_periods, UINT16_MAX),
    };
    if (first)
        entry_at(first)->remote.previous = index_of(entry);
    first = index_of(entry);
    alarm_start(ALARM_HOLDS);
}

void remote_remove(struct entry *entry)
{
    ASSERT_TABLE_LOCKED();
    if (!entry->policy.remote)
        return;
    if (entry->remote.previous)
        entry_at(entry->remote.previous)->remote.next = entry->remote.next;
    else
        first = entry->remote.next;
    if (entry->remote.next)
        entry_at(entry->remote.next)->remote.previous = entry->remote.previous;
}

struct entry *remote_next(const struct entry *after)
{
    const uint32_t index = after ? after->remote.next : first;

    ASSERT_TABLE_LOCKED();
    return index ? entry_at(index) : NULL;
}

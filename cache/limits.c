#include "cache/limits.h"

#include "cache/core/entry.h"
#include "cache/core/evict.h"
#include "cache/core/lock.h"
#include "cache/core/tree.h"

void cache_set_limits(struct cache_limits limits)
{
    table_lock();
    evict_set_limits(limits);
    evict_to_limits(NULL);
    table_unlock();
}

void cache_update_exemptions(struct range range, bool (*is_exempt)(struct range entry))
{
    struct walk walk;

    table_lock();
    FOR_OVERLAPPING (entry, &walk, range) {
        /* An idle entry passes through the busy state to get on or off the idle ring. */
        const bool idle = entry_state(entry) == ENTRY_IDLE;

        if (idle)
            entry_set_busy(entry);
        entry->policy.exempt = is_exempt(entry_range(entry));
        if (idle)
            entry_set_idle(entry);
    }
    evict_to_limits(NULL);
    table_unlock();
}

#include "cache/inspect.h"

#include "cache/core/lock.h"
#include "cache/core/mutex.h"
#include "cache/core/refcount.h"
#include "cache/core/table.h"

void cache_read_stats(struct cache_stats *stats)
{
    if (table_mutex_interrupted()) {
        *stats = table_stats;
        return;
    }
    table_lock();
    *stats = table_stats;
    table_unlock();
}

static struct region_info describe(const struct entry *entry)
{
    return (struct region_info){
        .range = entry_range(entry),
        .partition_id = entry_partition_id(entry),
        .rights = entry_rights(entry),
        .references = refcount_sum(entry),
        .valid = entry_is_valid(entry),
        .exempt = entry->policy.exempt,
    };
}

bool cache_next_region(uint32_t *cursor, struct region_info *info)
{
    bool found = false;

    table_lock();
    while (!found && *cursor < table.last_used) {
        const struct entry *entry = entry_at(++*cursor);

        found = entry_is_valid(entry) || entry_state(entry) == ENTRY_INVALID_HELD;
        if (found)
            *info = describe(entry);
    }
    table_unlock();
    return found;
}

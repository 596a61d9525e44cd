#include "cache/core/parts.h"

#include "cache/core/entry.h"
#include "cache/core/mutex.h"
#include "cache/core/refcount.h"
#include "cache/core/table.h"
#include "cache/core/tree.h"

/* Returns false if the entry is held, and then changes nothing. */
static bool stop_serving_parts(struct entry *entry)
{
    if (entry_state(entry) == ENTRY_PENDING || refcount_sum(entry))
        return false;
    if (!entry_is_valid(entry))
        return true;

    entry_block_hits(entry);
    const bool held = refcount_is_held(entry);
    if (!held)
        entry_set_serves_parts(entry, false);
    entry_allow_hits(entry, entry->bias.owner);
    return !held;
}

bool parts_have_room(const struct partition *partition, struct range range)
{
    ASSERT_TABLE_LOCKED();
    return !partition->pins_host_pages || table.config.parts_may_pin(lists.part_bytes + range_size(range));
}

bool parts_make_way(const struct partition *partition, struct range range)
{
    struct walk walk;

    ASSERT_TABLE_LOCKED();
    FOR_OVERLAPPING (entry, &walk, range)
        if (load_relaxed(entry->bias.serves_parts) && entry_partition_id(entry) == partition->id &&
            !stop_serving_parts(entry))
            return false;
    return true;
}

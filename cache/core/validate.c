#include "cache/core/validate.h"

#include "cache/core/entry.h"
#include "cache/core/keys.h"
#include "cache/core/mutex.h"
#include "cache/core/remote.h"
#include "cache/core/table.h"
#include "cache/core/tree.h"

enum { ENTRIES_PER_CALL = 16 };

static uint32_t ring_length(uint32_t head, enum entry_state state)
{
    uint32_t length = 0;

    for (uint32_t index = head; index && (!length || index != head); length++) {
        const struct entry *entry = entry_at(index);

        ASSERT(entry_state(entry) == state);
        ASSERT(entry_at(entry->links.next)->links.previous == index);
        index = entry->links.next;
    }
    return length;
}

static uint32_t remote_list_length(void)
{
    uint32_t length = 0;

    FOR_EACH_REMOTE (entry)
        length++;
    return length;
}

static bool is_in_key_index(const struct entry *entry)
{
    const struct entry *found = NULL;

    do
        found = keys_next(entry_partition(entry)->domain, entry_key(entry), found);
    while (found && found != entry);
    return found != NULL;
}

static void validate_linked(const struct entry *entry)
{
    const struct range range = entry_range(entry);
    const uint16_t bias_owner = load_relaxed(entry->ref.bias_owner);

    ASSERT(range.start < range.end);
    ASSERT(entry_partition(entry));
    ASSERT(bias_owner == (entry_is_valid(entry) ? entry->bias.owner : BIAS_NOBODY));
    ASSERT(!granule_clear(range.start, range.start + 1));
    ASSERT(!granule_clear(range.end - 1, range.end));
    ASSERT(!entry_partition(entry)->keyed || is_in_key_index(entry));
}

static void validate_everything(void)
{
    uint32_t in_state[ENTRY_ABANDONED + 1] = {0};
    struct cache_limits idle = {0};
    uint32_t linked = 0;
    uint32_t remote = 0;

    FOR_EACH_ENTRY (entry) {
        const enum entry_state state = entry_state(entry);

        in_state[state]++;
        if (state == ENTRY_FREE || state == ENTRY_ABANDONED)
            continue;
        linked++;
        remote += entry_is_valid(entry) && entry->policy.remote;
        validate_linked(entry);
        if (state == ENTRY_IDLE && !entry->policy.exempt) {
            idle.regions++;
            idle.bytes += range_size(entry_range(entry));
        }
    }
    ASSERT(linked == lists.linked);
    ASSERT(linked == tree_validate());
    ASSERT(in_state[ENTRY_CLOSING] == lists.closing);
    ASSERT(in_state[ENTRY_INVALID] == ring_length(lists.close_queue, ENTRY_INVALID) + lists.program_queued);
    ASSERT(remote == remote_list_length());
    ASSERT(idle.regions == ring_length(lists.idle_ring, ENTRY_IDLE));
    ASSERT(idle.regions == lists.idle.regions && idle.bytes == lists.idle.bytes);
    ASSERT(!lists.newcomer || entry_state(entry_at(lists.newcomer)) == ENTRY_IDLE);
}

void table_validate(void)
{
    static PER_PROCESS uint32_t credit;

    ASSERT_TABLE_LOCKED();
    credit += ENTRIES_PER_CALL;
    if (credit < table.last_used)
        return;
    credit = 0;
    validate_everything();
}

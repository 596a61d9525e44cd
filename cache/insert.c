#include "cache/insert.h"

#include "base/clock.h"
#include "base/fork.h"
#include "cache/changes.h"
#include "cache/core/admission.h"
#include "cache/core/close.h"
#include "cache/core/entry.h"
#include "cache/core/hints.h"
#include "cache/core/lock.h"
#include "cache/core/parts.h"
#include "cache/core/quarantine.h"
#include "cache/core/refcount.h"
#include "cache/core/table.h"
#include "cache/core/tree.h"
#include "cache/hit.h"
#include "cache/reaper.h"
#include "cache/thread_context.h"

/* Each miss closes more than it adds, so invalid entries cannot pile up behind a starved reaper. */
enum { CLOSES_PER_MISS = 2 };

static PER_PROCESS _Atomic uint32_t pins_held_off;

static enum insert_status make_pending(struct entry *entry, const struct request *request, struct range range,
                                       uint64_t now_ns)
{
    store_relaxed(entry->start, range.start);
    store_relaxed(entry->end, range.end);
    store_relaxed(entry->tag, request->key);
    store_relaxed(entry->node.tag_is_key, is_exclusive(request->partition, 0));
    store_relaxed(entry->kind, kind_of(request->partition, request->rights));
    entry->counter = hit_counter(request->partition->id, size_class(range_size(range)));
    entry->bias.moves = 0;
    store_relaxed(entry->bias.serves_parts, range_size(range) > range_size(request->range));
    entry->policy = (struct entry_policy){
        .registered_ns = now_ns,
        .remote_write = request->rights & RIGHT_REMOTE_WRITE,
    };
    entry_set_pending(entry);
    if (cache_change_overlaps(range)) {
        entry_set_free(entry);
        return INSERT_CHANGING;
    }
    entry->policy.returning = admission_was_evicted(request);
    return INSERT_PENDING;
}

static bool takes_entries(const struct partition *partition)
{
    if (partition->pins && pins_held_off)
        return false;
    return !cache_reaper_is_retired() || partition->pinned_anyway;
}

static bool make_way_to_widen(const struct partition *partition, struct range range)
{
    return parts_have_room(partition, range) && parts_make_way(partition, range);
}

enum insert_status cache_insert_begin(const struct request *request, struct range range, struct entry **entry)
{
    enum insert_status status = INSERT_NO_ROOM;

    if (!thread_context_get() || !cache_start_reaper())
        return status;

    const uint64_t now_ns = clock_ns();
    table_lock();
    close_queued(CLOSES_PER_MISS);
    quarantine_release_ready();
    if (range_size(range) > range_size(request->range) && !make_way_to_widen(request->partition, range))
        range = request->range;
    *entry = takes_entries(request->partition) ? table_take_free() : NULL;
    if (*entry)
        status = make_pending(*entry, request, range, now_ns);
    table_unlock();
    return status;
}

/* If the provider has forked, this may be the child, in which the entry has been abandoned. */
static bool is_intact(const struct entry *entry)
{
    return entry_state(entry) == ENTRY_PENDING && entry->policy.pending_cause == CAUSE_NONE &&
           takes_entries(entry_partition(entry));
}

bool cache_insert_absorb(struct entry *entry, uint8_t rights)
{
    const uint16_t kind = kind_of(entry_partition(entry), rights);
    const struct range range = entry_range(entry);
    struct walk walk;

    table_lock();
    if (is_intact(entry))
        FOR_OVERLAPPING (old, &walk, range)
            if (entry_is_valid(old) && load_relaxed(old->kind) == kind &&
                range_covers(range, entry_range(old)))
                entry_invalidate(old, CAUSE_ABSORBED);
    close_all_queued();
    const bool intact = is_intact(entry);
    table_unlock();
    return intact;
}

bool cache_insert_commit(struct entry *entry, const struct request *request, uint8_t rights)
{
    struct thread_context *self = own_thread_context;

    table_lock();
    const bool intact = is_intact(entry);
    if (intact) {
        refcount_reset(entry);
        store_relaxed(entry->ref.owner_count, 1);
        store_relaxed(entry->kind, kind_of(entry_partition(entry), rights));
        store_relaxed(entry->tag, tag_of(request->partition, request->key, request->mr_context));
        store_relaxed(entry->ref.use, entry->policy.returning ? USE_REFERENCED : 0);
        entry_activate(entry, self->id, request->cost_ns);
        hints_add(request_hint_place(request), entry);
    }
    table_unlock();
    return intact;
}

void cache_insert_abort(struct entry *entry)
{
    table_lock();
    if (entry_state(entry) == ENTRY_PENDING)
        entry_set_free(entry);
    table_unlock();
}

void cache_hold_off_pins(void)
{
    pins_held_off++;
}

void cache_allow_pins(void)
{
    pins_held_off--;
}

#include "cache/core/entry.h"

#include "base/syscall.h"
#include "cache/core/admission.h"
#include "cache/core/alarm.h"
#include "cache/core/filter.h"
#include "cache/core/hints.h"
#include "cache/core/keys.h"
#include "cache/core/mutex.h"
#include "cache/core/refcount.h"
#include "cache/core/remote.h"
#include "cache/core/table.h"
#include "cache/core/tree.h"

PER_PROCESS struct entry_lists lists;

#define TO(state) (1U << (state))

static const uint32_t allowed_changes[] = {
    [ENTRY_FREE] = TO(ENTRY_PENDING),
    [ENTRY_PENDING] = TO(ENTRY_BUSY) | TO(ENTRY_FREE),
    [ENTRY_BUSY] = TO(ENTRY_BUSY) | TO(ENTRY_IDLE) | TO(ENTRY_INVALID),
    [ENTRY_IDLE] = TO(ENTRY_BUSY),
    [ENTRY_INVALID] = TO(ENTRY_INVALID_HELD) | TO(ENTRY_CLOSING),
    [ENTRY_INVALID_HELD] = TO(ENTRY_INVALID_HELD) | TO(ENTRY_INVALID) | TO(ENTRY_CLOSING),
    [ENTRY_CLOSING] = TO(ENTRY_FREE),
    [ENTRY_ABANDONED] = 0,
};

static void set_state(struct entry *entry, enum entry_state state)
{
    ASSERT_TABLE_LOCKED();
    ASSERT(allowed_changes[entry_state(entry)] & TO(state));
    store_relaxed(entry->ref.state, (uint8_t)state);
}

/* A new member goes just behind the head, so it is reached last. */
static void ring_add(uint32_t *head, struct entry *entry)
{
    const uint32_t index = index_of(entry);

    if (!*head) {
        *head = index;
        entry->links.previous = index;
    }
    entry->links.next = *head;
    entry->links.previous = entry_at(*head)->links.previous;
    entry_at(entry->links.previous)->links.next = index;
    entry_at(entry->links.next)->links.previous = index;
}

static void ring_remove(uint32_t *head, const struct entry *entry)
{
    const uint32_t index = index_of(entry);

    entry_at(entry->links.previous)->links.next = entry->links.next;
    entry_at(entry->links.next)->links.previous = entry->links.previous;
    if (entry->links.next == index)
        *head = 0;
    else if (*head == index)
        *head = entry->links.next;
}

static void add_to_span(const struct entry *entry)
{
    struct entry_span *span = &lists.spans[entry_partition_id(entry)];
    const uint32_t index = index_of(entry);

    if (!span->count || index < span->first)
        span->first = index;
    if (!span->count || index > span->last)
        span->last = index;
    span->count++;
}

static uint64_t part_bytes(const struct entry *entry)
{
    if (!load_relaxed(entry->bias.serves_parts) || !entry_partition(entry)->pins_host_pages)
        return 0;
    return range_size(entry_range(entry));
}

void entry_set_serves_parts(struct entry *entry, bool serves_parts)
{
    ASSERT_TABLE_LOCKED();
    lists.part_bytes -= part_bytes(entry);
    store_relaxed(entry->bias.serves_parts, serves_parts);
    lists.part_bytes += part_bytes(entry);
}

static void link_entry(struct entry *entry)
{
    add_to_span(entry);
    lists.linked++;
    lists.part_bytes += part_bytes(entry);
    tree_insert(entry);
    hints_grow_for(lists.linked);
    filter_add(entry_range(entry));
    keys_add(entry);
}

void entry_set_pending(struct entry *entry)
{
    set_state(entry, ENTRY_PENDING);
    link_entry(entry);
}

void entry_set_free(struct entry *entry)
{
    if (entry_state(entry) == ENTRY_CLOSING)
        lists.closing--;
    filter_remove(entry_range(entry));
    keys_remove(entry);
    tree_erase(entry);
    lists.linked--;
    lists.spans[entry_partition_id(entry)].count--;
    lists.part_bytes -= part_bytes(entry);
    set_state(entry, ENTRY_FREE);
    table_add_free(entry);
}

void entry_activate(struct entry *entry, uint16_t bias_owner, uint64_t cost_ns)
{
    ASSERT(entry_state(entry) == ENTRY_PENDING);
    atomic_thread_fence(memory_order_release); /* This pairs with find_handle(). */
    set_state(entry, ENTRY_BUSY);
    entry_allow_hits(entry, bias_owner);
    remote_add(entry, cost_ns);
}

void entry_allow_hits(struct entry *entry, uint16_t bias_owner)
{
    ASSERT_TABLE_LOCKED();
    ASSERT(entry_is_valid(entry));
    entry->bias.owner = bias_owner;
    /* This pairs with ref_begin_acquire(). */
    atomic_store_explicit(&entry->ref.bias_owner, bias_owner, memory_order_release);
}

void entry_block_hits(struct entry *entry)
{
    ASSERT_TABLE_LOCKED();
    store_relaxed(entry->ref.bias_owner, BIAS_NOBODY);
    refcount_note_change();
}

static uint64_t pinned_bytes(const struct entry *entry)
{
    const struct range range = entry_range(entry);

    if (!entry_partition(entry)->pins)
        return 0;
    return range_size(range_round(range.start, range_size(range), sys_page_size()));
}

void entry_set_idle(struct entry *entry)
{
    const uint32_t flags = load_relaxed(entry->ref.use) & ~(uint32_t)USE_TICKS;

    /* This store may overwrite that of a hit on another thread, whose request must not be forgotten. */
    store_relaxed(entry->ref.use, (uint8_t)(flags | USE_REQUESTED | TICKS_PER_TIMEOUT));
    set_state(entry, ENTRY_IDLE);
    if (entry->policy.exempt)
        return;
    ring_add(&lists.idle_ring, entry);
    lists.idle.regions++;
    lists.idle.bytes += range_size(entry_range(entry));
    lists.idle.pinned_bytes += pinned_bytes(entry);
    alarm_start(ALARM_IDLE);
}

void entry_set_busy(struct entry *entry)
{
    ASSERT(entry_is_valid(entry));
    if (entry_state(entry) == ENTRY_IDLE && !entry->policy.exempt) {
        ring_remove(&lists.idle_ring, entry);
        lists.idle.regions--;
        lists.idle.bytes -= range_size(entry_range(entry));
        lists.idle.pinned_bytes -= pinned_bytes(entry);
    }
    if (lists.newcomer == index_of(entry))
        lists.newcomer = 0;
    set_state(entry, ENTRY_BUSY);
    refcount_note_change();
}

static void queue_close(struct entry *entry)
{
    entry_block_hits(entry);
    set_state(entry, ENTRY_INVALID);
    if (entry_partition(entry)->closer == CLOSER_ANY_THREAD) {
        ring_add(&lists.close_queue, entry);
        return;
    }

    uint32_t head = lists.program_queues[entry_partition_id(entry)];
    entry->policy.awaits_program = true;
    ring_add(&head, entry);
    lists.program_queues[entry_partition_id(entry)] = head;
    lists.program_queued++;
}

static void dequeue_close(const struct entry *entry)
{
    if (entry_partition(entry)->closer == CLOSER_ANY_THREAD) {
        ring_remove(&lists.close_queue, entry);
        return;
    }

    uint32_t head = lists.program_queues[entry_partition_id(entry)];
    ring_remove(&head, entry);
    lists.program_queues[entry_partition_id(entry)] = head;
    lists.program_queued--;
}

void entry_invalidate(struct entry *entry, enum cause cause)
{
    ASSERT_TABLE_LOCKED();
    if (entry_state(entry) == ENTRY_PENDING)
        entry->policy.pending_cause = (uint8_t)cause;
    if (!entry_is_valid(entry))
        return;
    entry_set_busy(entry);
    remote_remove(entry);
    queue_close(entry);
    table_stats.ended[cause]++;
    admission_note_invalidated(entry, cause);
}

static enum cause reported_cause(enum cause cause)
{
    if (cause == CAUSE_ALLOCATED || cause == CAUSE_DECLARED)
        return CAUSE_FREED;
    if (cause == CAUSE_UNPINNING)
        return CAUSE_FLUSHED;
    return cause == CAUSE_WRITE_PROTECTED ? CAUSE_UNMAPPED : cause;
}

bool entry_outlives_free(const struct entry *entry)
{
    if (!table.config.outlives_free || !entry_is_valid(entry) || entry->policy.subscription)
        return false;

    const struct partition *partition = entry_partition(entry);
    return partition && partition->pinned_anyway &&
           !(entry_rights(entry) & load_relaxed(partition->private_rights));
}

uint64_t entry_invalidate_overlapping(struct range range, enum cause cause)
{
    uint64_t ended_bytes = 0;
    struct walk walk;

    FOR_OVERLAPPING (entry, &walk, range) {
        const struct partition *partition = entry_partition(entry);

        if (cause == CAUSE_UNPINNING && partition->pinned_anyway)
            continue;
        if ((cause == CAUSE_FREED || cause == CAUSE_ALLOCATED) && entry_outlives_free(entry))
            continue;
        if (partition->outlives && partition->outlives(entry, range, cause))
            continue;
        /* verbs asks for write access while its own cache is on, so only a hit could serve these pages. */
        if (cause == CAUSE_WRITE_PROTECTED && partition->pinned_anyway && !partition->outlives &&
            entry_is_valid(entry)) {
            entry->policy.irreplaceable = true;
            continue;
        }
        if (entry_is_valid(entry))
            ended_bytes += range_size(entry_range(entry));
        entry_invalidate(entry, reported_cause(cause));
    }
    return ended_bytes;
}

bool entry_try_evict(struct entry *entry, enum cause cause)
{
    entry_set_busy(entry);
    entry_block_hits(entry);
    if (refcount_is_held(entry)) {
        entry_allow_hits(entry, entry->bias.owner);
        return false;
    }
    entry_invalidate(entry, cause);
    return true;
}

void entry_end_when_unheld(struct entry *entry, enum cause cause)
{
    if (!entry->policy.pending_cause && !entry_try_evict(entry, cause))
        entry->policy.pending_cause = (uint8_t)cause;
}

bool entry_is_spared(const struct entry *entry)
{
    return entry_partition(entry)->pinned_anyway && !entry->policy.key_shown;
}

/* A provider's own cache goes on serving from a held region, and to pin its pages again might fail. */
void entry_revoke(struct entry *entry, enum cause cause)
{
    if (!entry_partition(entry)->pinned_anyway)
        entry_invalidate(entry, cause);
    else if (!entry_is_spared(entry))
        entry_end_when_unheld(entry, cause);
}

void entry_requeue(struct entry *entry)
{
    ASSERT(entry_state(entry) == ENTRY_INVALID_HELD);
    queue_close(entry);
}

bool entry_try_set_closing(struct entry *entry)
{
    if (entry_state(entry) == ENTRY_INVALID)
        dequeue_close(entry);
    if (refcount_is_held(entry)) {
        set_state(entry, ENTRY_INVALID_HELD);
        return false;
    }
    set_state(entry, ENTRY_CLOSING);
    lists.closing++;
    return true;
}

static bool child_may_close(const struct entry *entry)
{
    const enum entry_state state = entry_state(entry);
    const struct partition *partition = entry_partition(entry);

    if (!partition || !partition->pinned_anyway || entry->policy.subscription)
        return state == ENTRY_INVALID || state == ENTRY_INVALID_HELD;
    return state == ENTRY_ABANDONED ? entry->policy.child_may_close : state_is_open(state);
}

/*
 * A registration that pins is a kernel object which the child shares, and closing it would destroy the
 * parent's. One that does not pin is the child's own copy, and must be closed to free its key. The fork may
 * have caught the entry in any state, so set_state() does not apply.
 */
void entry_inherit(struct entry *entry)
{
    const enum entry_state state = entry_state(entry);

    store_relaxed(entry->ref.bias_owner, BIAS_NOBODY);
    if (state == ENTRY_FREE) {
        table_add_free(entry);
    } else if (state_is_open(state) && !entry_partition(entry)->pins) {
        store_relaxed(entry->ref.state, ENTRY_BUSY);
        link_entry(entry);
        queue_close(entry);
    } else {
        entry->policy.child_may_close = child_may_close(entry);
        store_relaxed(entry->ref.state, ENTRY_ABANDONED);
        table.last_abandoned = (uint32_t)max_u64(table.last_abandoned, index_of(entry));
    }
}

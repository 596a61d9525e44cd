/* Invalidation that never waits: under the lock if that is free, else through a queue that diverts hits. */
#include "cache/table.h"
#include "cache/tree.h"

enum { SLOT_FREE, SLOT_TAKEN, SLOT_READY /* plus the cause */ };
#define READER_PATIENCE_NS (200 * MILLISECOND)

static struct range posted(const struct posted_range *slot)
{
    return (struct range){peek(slot->start), peek(slot->end)};
}

/* Returns `count` if all are taken. */
static uint32_t post(struct posted_range *slots, uint32_t count, struct range range)
{
    for (uint32_t i = 0; i < count; i++) {
        uint32_t expected = SLOT_FREE;
        if (peek(slots[i].claim) == SLOT_FREE &&
            atomic_compare_exchange_strong(&slots[i].claim, &expected, SLOT_TAKEN)) {
            poke(slots[i].start, range.start);
            poke(slots[i].end, range.end);
            return i;
        }
    }
    return count;
}

bool cache_may_overlap(struct range range)
{
    struct walk walk;
    return range.start < range.end && cache_alive() &&
           (range_size(range) > SHORT_RANGE || !cache_surely_clear(range)) &&
           (tree_overlapping(&walk, range) || !tree_walk_valid(&walk));
}

static void kill_overlapping(struct range range, enum cause cause)
{
    struct walk walk;
    FOR_OVERLAPPING (entry, &walk, range)
        table_kill(entry, cause);
}

static void enqueue(struct range range, enum cause cause)
{
    const uint32_t slot = post(ephemeral.queue, MAX_QUEUED, range);

    ephemeral.serving += DIVERTED;
    ephemeral.queue_length++;
    if (slot < MAX_QUEUED)
        ephemeral.queue[slot].claim = SLOT_READY + cause;
    else
        ephemeral.queue_overflowed++;
}

void change_drain_queue(void)
{
    if (likely(!ephemeral.queue_length))
        return;

    uint32_t applied = atomic_exchange(&ephemeral.queue_overflowed, 0);
    if (applied)
        kill_overlapping(EVERYTHING, CAUSE_UNMAPPED);
    for (struct posted_range *slot = ephemeral.queue; slot < ephemeral.queue + MAX_QUEUED; slot++) {
        const uint32_t claim = slot->claim;
        if (claim < SLOT_READY)
            continue;
        kill_overlapping(posted(slot), claim - SLOT_READY);
        slot->claim = SLOT_FREE;
        applied++;
    }
    ephemeral.queue_length -= applied;
    ephemeral.serving -= applied * DIVERTED; /* pairs with lease_serving() */
    if (table.dead_ring)
        cache_wake_reaper();
}

void cache_invalidate(struct range range, enum cause cause)
{
    bool work_left = true;

    if (!cache_may_overlap(range))
        return;
    if (table_try_lock()) {
        kill_overlapping(range, cause);
        work_left = table.dead_ring;
        table_unlock();
    } else {
        enqueue(range, cause);
    }
    if (work_left)
        cache_wake_reaper();
}

uint32_t cache_change_begin(struct range range)
{
    const uint32_t slot = post(ephemeral.changes, MAX_CHANGES, range);

    if (slot == MAX_CHANGES) {
        ephemeral.changes_unlisted++;
    } else {
        raise_to_at_least(&ephemeral.changes_used, slot + 1);
        atomic_store_explicit(&ephemeral.changes[slot].claim, SLOT_READY, memory_order_release);
    }
    /* Pairs with change_in_flight(): either the miss sees this change, or our caller sees its pending entry.
     */
    atomic_thread_fence(memory_order_seq_cst);
    return slot;
}

void cache_change_end(uint32_t change)
{
    if (change <
        MAX_CHANGES) /* pairs with change_in_flight(): a miss that sees the slot free sees the new pages */
        atomic_store_explicit(&ephemeral.changes[change].claim, SLOT_FREE, memory_order_release);
    else
        ephemeral.changes_unlisted--;
}

bool change_in_flight(struct range range)
{
    atomic_thread_fence(memory_order_seq_cst); /* pairs with cache_change_begin() */
    for (uint32_t slot = 0; slot < ephemeral.changes_used; slot++)
        if (ephemeral.changes[slot].claim == SLOT_READY &&
            range_overlaps(posted(&ephemeral.changes[slot]), range))
            return true;
    return ephemeral.changes_unlisted != 0;
}

/* `events_unread` is odd between these two. There is one reader. */
void cache_events_begin(void)
{
    ephemeral.events_unread++;
    ephemeral.serving += DIVERTED;
}

void cache_events_end(void)
{
    ephemeral.serving -= DIVERTED; /* pairs with lease_serving() */
    ephemeral.events_unread++;
    if (ephemeral.event_waiters)
        sys_wake(&ephemeral.events_unread, INT32_MAX);
}

bool change_await_events(void)
{
    const uint32_t seen = ephemeral.events_unread;
    if (likely(seen % 2 == 0))
        return true;

    const uint64_t deadline = clock_ns() + READER_PATIENCE_NS;
    ephemeral.event_waiters++;
    while (ephemeral.events_unread == seen && clock_ns() < deadline)
        sys_wait(&ephemeral.events_unread, seen, deadline);
    ephemeral.event_waiters--;
    return ephemeral.events_unread != seen;
}

struct survey cache_survey(struct range range)
{
    struct survey survey = {0};
    struct walk walk;

    if (table_interrupted())
        return (struct survey){.held = true, .revoking = true};

    table_lock();
    FOR_OVERLAPPING (entry, &walk, range) {
        survey.held |= peek(entry->state) == ENTRY_PENDING;
        survey.revoking |= entry->writable && entry->idled && !entry_live(entry);
        if (!entry_live(entry))
            continue;
        entry->use &= (uint8_t)~USE_REFERENCED;
        const struct range own = entry_range(entry);
        survey.inside |= smaller(own.end, range.end) - larger(own.start, range.start) >= range_size(own) / 2;
        survey.held |= holders_count(entry) != 0;
        survey.exposed |= (peek(entry->kind) & peek(space_of(entry)->private_rights)) != 0;
        survey.newest_ns = larger(survey.newest_ns, entry->born_ns);
    }
    table_unlock();
    return survey;
}

void cache_drop_unreferenced(struct range block)
{
    struct walk walk;

    table_lock();
    FOR_OVERLAPPING (entry, &walk, block)
        if (peek(entry->state) == ENTRY_IDLE && !(peek(entry->use) & USE_REFERENCED))
            table_retire(entry, CAUSE_FREED);
    table_unlock();
}

#include "cache/changes.h"

#include "base/clock.h"
#include "base/fork.h"
#include "base/syscall.h"
#include "cache/core/slots.h"
#include "cache/tables.h"

#define EVENT_PATIENCE_NS (200 * MILLISECOND)

static PER_PROCESS struct slot changes[MAX_CHANGES];
static PER_PROCESS _Atomic uint32_t slots_ever_used;
static PER_PROCESS _Atomic uint32_t changes_without_slot;

static PER_PROCESS _Atomic uint32_t event_sequence; /* It is odd while events are being read. */
static PER_PROCESS _Atomic uint32_t event_waiters;

uint32_t cache_change_begin(struct range range)
{
    const uint32_t slot = slots_take(changes, MAX_CHANGES, range);

    if (slot == MAX_CHANGES) {
        changes_without_slot++;
    } else {
        atomic_raise_to(&slots_ever_used, slot + 1);
        atomic_store_explicit(&changes[slot].state, SLOT_READY, memory_order_release);
    }
    /* Pairs with cache_change_overlaps(). Either the miss sees the change or our caller sees its entry. */
    atomic_thread_fence(memory_order_seq_cst);
    return slot;
}

void cache_change_end(uint32_t change)
{
    if (change == MAX_CHANGES) {
        changes_without_slot--;
        return;
    }
    /* This pairs with cache_change_overlaps(), so a miss that sees the slot free also sees the new pages. */
    atomic_store_explicit(&changes[change].state, SLOT_FREE, memory_order_release);
}

bool cache_change_overlaps(struct range range)
{
    atomic_thread_fence(memory_order_seq_cst); /* This pairs with cache_change_begin(). */
    for (uint32_t slot = 0; slot < slots_ever_used; slot++)
        if (changes[slot].state == SLOT_READY && range_overlaps(slot_range(&changes[slot]), range))
            return true;
    return changes_without_slot != 0;
}

void cache_events_begin(void)
{
    event_sequence++;
    cache_status.serving += DIVERTED;
}

void cache_events_end(void)
{
    cache_status.serving -= DIVERTED; /* This pairs with cache_is_serving(). */
    event_sequence++;
    if (event_waiters)
        futex_wake(&event_sequence, INT32_MAX);
}

bool cache_events_await(void)
{
    const uint32_t seen = event_sequence;

    if (likely(seen % 2 == 0))
        return true;

    const uint64_t deadline = clock_ns() + EVENT_PATIENCE_NS;
    event_waiters++;
    while (event_sequence == seen && clock_ns() < deadline)
        futex_wait(&event_sequence, seen, deadline);
    event_waiters--;
    return event_sequence != seen;
}

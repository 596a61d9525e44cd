#include "cache/core/deferred.h"

#include "cache/core/alarm.h"
#include "cache/core/entry.h"
#include "cache/core/mutex.h"
#include "cache/core/slots.h"
#include "cache/tables.h"

static PER_PROCESS struct slot slots[MAX_DEFERRED]; /* A ready slot's state is SLOT_READY plus the cause. */
static PER_PROCESS _Atomic uint32_t waiting;
static PER_PROCESS _Atomic uint32_t overflowed; /* How many of those found no slot. */

void deferred_add(struct range range, enum cause cause)
{
    const uint32_t slot = slots_take(slots, MAX_DEFERRED, range);

    cache_status.serving += DIVERTED;
    waiting++;
    if (slot < MAX_DEFERRED)
        slots[slot].state = SLOT_READY + cause;
    else
        overflowed++;
}

void deferred_apply(void)
{
    ASSERT_TABLE_LOCKED();
    if (likely(!waiting))
        return;

    uint32_t applied = atomic_exchange(&overflowed, 0);
    if (applied)
        entry_invalidate_overlapping(EVERYTHING, CAUSE_UNMAPPED);
    for (struct slot *slot = slots; slot < slots + MAX_DEFERRED; slot++) {
        const uint32_t state = slot->state;

        if (state < SLOT_READY)
            continue;
        entry_invalidate_overlapping(slot_range(slot), state - SLOT_READY);
        slot->state = SLOT_FREE;
        applied++;
    }
    waiting -= applied;
    cache_status.serving -= applied * DIVERTED; /* This pairs with cache_is_serving(). */
    if (lists.close_queue)
        alarm_wake();
}

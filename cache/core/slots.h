/* Arrays of ranges that any thread can add to without a lock, even from a signal handler. */
#ifndef CACHE_CORE_SLOTS_H
#define CACHE_CORE_SLOTS_H

#include "base/atomics.h"
#include "base/range.h"

/* A slot's user may store any value from SLOT_READY up. */
enum { SLOT_FREE, SLOT_TAKEN, SLOT_READY };

struct slot {
    _Atomic uintptr_t start, end;
    _Atomic uint32_t state;
};

static inline struct range slot_range(const struct slot *slot)
{
    return (struct range){load_relaxed(slot->start), load_relaxed(slot->end)};
}

/*
 * Writes the range into a free slot, which it leaves in SLOT_TAKEN. Returns its index, or `count` if none is
 * free.
 */
static inline uint32_t slots_take(struct slot *slots, uint32_t count, struct range range)
{
    for (uint32_t i = 0; i < count; i++) {
        uint32_t expected = SLOT_FREE;

        if (load_relaxed(slots[i].state) == SLOT_FREE &&
            atomic_compare_exchange_strong(&slots[i].state, &expected, SLOT_TAKEN)) {
            store_relaxed(slots[i].start, range.start);
            store_relaxed(slots[i].end, range.end);
            return i;
        }
    }
    return count;
}

#endif

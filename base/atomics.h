/* Short names for common atomic operations. They take no lock and may be used anywhere. */
#ifndef BASE_ATOMICS_H
#define BASE_ATOMICS_H

#include "base/compiler.h"

#include <stdatomic.h>

/* For a field that is read without its lock, where the value is only a guess or is checked again later. */
#define load_relaxed(field) atomic_load_explicit(&(field), memory_order_relaxed)
#define store_relaxed(field, value) atomic_store_explicit(&(field), value, memory_order_relaxed)

/* Raises a high-water mark, unless it is already that high. */
static inline void atomic_raise_to(_Atomic uint32_t *mark, uint32_t least)
{
    uint32_t seen = *mark;

    while (seen < least && !atomic_compare_exchange_weak(mark, &seen, least))
        continue;
}

/* Subtracts 1, unless the count is 0 already. */
static inline void atomic_decrement_to_zero(_Atomic uint32_t *count)
{
    uint32_t seen = *count;

    while (seen && !atomic_compare_exchange_weak(count, &seen, seen - 1))
        continue;
}

#endif

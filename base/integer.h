/* Integer arithmetic. These are pure functions and may be used anywhere. */
#ifndef BASE_INTEGER_H
#define BASE_INTEGER_H

#include "base/compiler.h"

static inline uint64_t min_u64(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static inline uint64_t max_u64(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

/* Returns 0 for 0. */
static inline uint32_t log2_floor(uint64_t value)
{
    return 63 - (uint32_t)__builtin_clzl(value | 1);
}

/* Fibonacci hashing. The high bits of the result are the well-mixed ones. */
ALWAYS_INLINE uint64_t hash_u64(uint64_t value)
{
    return value * UINT64_C(0x9e3779b97f4a7c15);
}

#endif

/* Ranges of addresses. These are pure functions and may be used anywhere. */
#ifndef BASE_RANGE_H
#define BASE_RANGE_H

#include "base/integer.h"

/* The bytes from `start` up to, but not including, `end`. */
struct range {
    uintptr_t start, end;
};

#define EVERYTHING ((struct range){0, UINTPTR_MAX})

static inline size_t range_size(struct range range)
{
    return range.end - range.start;
}

static inline bool range_overlaps(struct range a, struct range b)
{
    return a.start < b.end && b.start < a.end;
}

static inline bool range_covers(struct range outer, struct range inner)
{
    return outer.start <= inner.start && inner.end <= outer.end;
}

static inline bool range_contains(struct range range, uintptr_t address)
{
    return range.start <= address && address < range.end;
}

/* The two must overlap. */
static inline struct range range_intersection(struct range a, struct range b)
{
    return (struct range){max_u64(a.start, b.start), min_u64(a.end, b.end)};
}

/* Takes `cut` out of the range, and returns the part that holds `address`. The address is not in `cut`. */
static inline struct range range_without(struct range range, struct range cut, uintptr_t address)
{
    if (cut.end <= address)
        return (struct range){max_u64(range.start, cut.end), range.end};
    return (struct range){range.start, min_u64(range.end, cut.start)};
}

/* The smallest range that covers both. */
static inline struct range range_hull(struct range a, struct range b)
{
    return (struct range){min_u64(a.start, b.start), max_u64(a.end, b.end)};
}

/* Rounds outwards to `unit`, a power of two. An end that would wrap stops at the top of the address space. */
static inline struct range range_round(uintptr_t start, size_t size, size_t unit)
{
    const uintptr_t end = start + size;
    const uintptr_t rounded_end = (end + unit - 1) & -unit;
    const bool wraps = end < start || rounded_end < end;

    return (struct range){start & -unit, wraps ? UINTPTR_MAX : rounded_end};
}

#endif

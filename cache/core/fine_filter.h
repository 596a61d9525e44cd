/*
 * The filter knows one gap in each granule. Where small entries leave more, this table remembers which parts
 * are clear, once frees have had to search the tree for that. A word speaks of one span of the address space:
 *
 *     | which of the spans that share this word, 32 bits | a bit for each unit, set if it is clear |
 */
#ifndef CACHE_CORE_FINE_FILTER_H
#define CACHE_CORE_FINE_FILTER_H

#include "cache/tables.h"

enum { SPAN_UNITS = 32, FINE_SPAN = SPAN_UNITS * GAP_UNIT, FINE_FILTER_SIZE = 1 << 16 };

_Static_assert(FILTER_SIZE *(uint64_t)GRANULE % (FINE_FILTER_SIZE * FINE_SPAN) == 0,
               "granules that share a cell share their words");

ALWAYS_INLINE _Atomic uint64_t *fine_word(uintptr_t address)
{
    return &tables.fine_filter[address / FINE_SPAN % FINE_FILTER_SIZE];
}

ALWAYS_INLINE uint32_t fine_tag(uintptr_t address)
{
    return (uint32_t)(address / FINE_SPAN / FINE_FILTER_SIZE);
}

/* The units that a range within one span touches. */
ALWAYS_INLINE uint32_t fine_units(struct range range)
{
    const uint32_t first = (uint32_t)(range.start % FINE_SPAN / GAP_UNIT);
    const uint32_t last = (uint32_t)((range.end - 1) % FINE_SPAN / GAP_UNIT);

    return UINT32_MAX << first & UINT32_MAX >> (SPAN_UNITS - 1 - last);
}

/* The part of the range that lies in the granule or the span where it starts. */
ALWAYS_INLINE struct range first_part(struct range range, size_t size)
{
    return (struct range){range.start, min_u64(range.end, (range.start | (size - 1)) + 1)};
}

/* True only if no entry lies on the range, by either filter. It takes no lock. */
ALWAYS_INLINE bool fine_filter_is_clear(struct range range)
{
    while (range.start < range.end) {
        struct range part = first_part(range, GRANULE);

        if (!granule_clear(part.start, part.end)) {
            const uint64_t word = load_relaxed(*fine_word(range.start));

            part = first_part(range, FINE_SPAN);
            if (word >> SPAN_UNITS != fine_tag(part.start) || fine_units(part) & ~word)
                return false;
        }
        range.start = part.end;
    }
    return true;
}

/* These need the table's lock. */
void fine_filter_learn(struct range range);
void fine_filter_forget(uintptr_t granule_start);

#endif

/*
 * A range of pages in one word, which can be read and written whole with no lock. These are pure functions
 * and may be used anywhere.
 */
#ifndef HOOKS_WATCH_PACKED_RANGE_H
#define HOOKS_WATCH_PACKED_RANGE_H

#include "base/range.h"

enum { PACKED_UNIT = 1 << 12, PACKED_SIZE_BITS = 28 };

static inline struct range range_unpack(uint64_t word)
{
    const uintptr_t start = (word >> PACKED_SIZE_BITS) * PACKED_UNIT;

    return (struct range){start, start + word % (1 << PACKED_SIZE_BITS) * PACKED_UNIT};
}

/* Returns 0, which unpacks to an empty range, for one that is unaligned, too high or too large. */
static inline uint64_t range_pack(struct range pages)
{
    const uint64_t word = pages.start / PACKED_UNIT << PACKED_SIZE_BITS | range_size(pages) / PACKED_UNIT;
    const struct range unpacked = range_unpack(word);

    return unpacked.start == pages.start && unpacked.end == pages.end ? word : 0;
}

#endif

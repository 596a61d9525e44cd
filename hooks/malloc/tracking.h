/*
 * How closely the allocator's hooks follow blocks. The fast paths of malloc and free read these two
 * variables, and do nothing more for most blocks.
 *
 * They need no lock and may be read anywhere. tracking_update() is for program context.
 */
#ifndef HOOKS_MALLOC_TRACKING_H
#define HOOKS_MALLOC_TRACKING_H

#include "base/atomics.h"
#include "base/integer.h"
#include "hooks/watch/next.h"

/*
 * A large block has its extent recorded, so that a miss within it can be widened. The other allocators serve
 * up to 256 KiB from a cache in a few nanoseconds, which recording would multiply.
 */
enum { LARGE_BLOCK = 1 << 16, LARGE_OTHER_BLOCK = (1 << 18) + 1 };

ALWAYS_INLINE size_t least_recorded_size(void)
{
    return next_allocator.is_glibc ? LARGE_BLOCK : LARGE_OTHER_BLOCK;
}

enum tracking {
    TRACK_NOTHING,
    /*
     * There is no table yet. Only the extents of glibc's mapped chunks, the blocks that have a mapping to
     * themselves, are recorded. The system calls that such a block needs hide the cost.
     */
    TRACK_MAPPED_CHUNKS,
    TRACK_GLIBC_BLOCKS, /* Every block is checked, and is measured by its header. */
    TRACK_OTHER_BLOCKS, /* Every block is checked, and is measured by malloc_usable_size(). */
};

extern HIDDEN _Atomic enum tracking tracking;
/* Allocations of this size or more leave the fast path. Parking lowers it while blocks are parked. */
extern HIDDEN _Atomic size_t slow_path_size;
/* A block that is not recorded goes back to the fast path unless its size_bit() is among these. */
extern HIDDEN _Atomic uint64_t slow_size_bits;

/* There are four bits for each power of two, and the last one stands for every LARGE_BLOCK. */
ALWAYS_INLINE uint64_t size_bit(size_t size)
{
    const size_t limited = min_u64(max_u64(size, 4), LARGE_BLOCK);
    const uint32_t order = log2_floor(limited);

    return UINT64_C(1) << (4 * (order - 2) + (limited >> (order - 2)) % 4);
}

/* Raises the tracking as far as the allocator and `hooks_armed` allow. */
void tracking_update(void);

#endif

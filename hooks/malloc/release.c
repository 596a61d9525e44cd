#include "hooks/malloc/release.h"

#include "cache/blocks.h"
#include "cache/invalidate.h"
#include "hooks/malloc/blocks.h"
#include "hooks/malloc/chunk.h"
#include "hooks/malloc/discard.h"
#include "hooks/malloc/park.h"
#include "hooks/malloc/policy.h"
#include "hooks/malloc/tracking.h"
#include "hooks/malloc/unparked.h"
#include "hooks/mmap/reclaim.h"
#include "hooks/watch/selftest.h"

#include <stdlib.h>

/* These came with C23, and older headers lack them. */
EXPORT void free_sized(void *block, size_t size);
EXPORT void free_aligned_sized(void *block, size_t alignment, size_t size);

static NOINLINE void release_extent(struct range block, const void *caller)
{
    if (unlikely((void *)block.start == selftest_target))
        selftest_arrived = true;

    if (!cache_minds_release(block_footprint(block))) {
        park_forget(block);
        blocks_drop(block);
        block_free((void *)block.start);
        return;
    }

    const void *outer = reclaim_enter_hook(caller);
    if (!block_policy->park(block)) {
        park_forget(block);
        block_discard(block);
    }
    reclaim_leave_hook(outer);
}

/* Whether the block has no recorded extent and concerns no entry, so that the allocator may simply have it.
 */
ALWAYS_INLINE bool is_untracked(const void *block, struct range extent)
{
    const size_t size = range_size(extent);

    if (is_mapped_chunk(block) || block == selftest_target)
        return false;
    if (size >= LARGE_BLOCK && (size >= least_recorded_size() || unparked_may_be_charged(extent)))
        return false;
    if (size > SHORT_RANGE && cache_is_quiet(extent))
        return true;
    return tracking == TRACK_MAPPED_CHUNKS || cache_ignores_free(extent);
}

bool block_is_untracked(const void *block, struct range extent)
{
    return is_untracked(block, extent);
}

static NOINLINE void release_measured(void *block, struct range extent, const void *caller)
{
    if (is_untracked(block, extent)) {
        next_allocator.free(block);
    } else if (block_is_only_recorded(block, extent)) {
        blocks_drop(extent);
        next_allocator.free(block);
    } else {
        release_extent(extent, caller);
    }
}

NOINLINE void release_block(void *block, const void *caller)
{
    if (!block || tracking == TRACK_NOTHING)
        next_allocator.free(block);
    else if (is_side_block(block))
        side_heap_free(block);
    else
        release_measured(block, block_extent(block), caller);
}

/* This is a quicker is_untracked() for glibc. Nearly every block is small, in the heap and under no entry. */
ALWAYS_INLINE bool is_untracked_chunk(enum tracking level, const void *block)
{
    const size_t large_or_mapped = ~(size_t)(SELFTEST_BLOCK_SIZE - 1) | CHUNK_IS_MAPPED;

    if (likely(level == TRACK_MAPPED_CHUNKS))
        return !(chunk_header(block) & CHUNK_IS_MAPPED);
    return likely(level == TRACK_GLIBC_BLOCKS) && !(chunk_header(block) & large_or_mapped) &&
           cache_surely_clear(heap_chunk_extent(block));
}

/* This is a quicker release_block() for the other allocators. */
static NOINLINE void release_other_block(void *block, const void *caller)
{
    const struct range extent = {(uintptr_t)block, (uintptr_t)block + next_allocator.usable_size(block)};

    if (likely(range_size(extent) < SELFTEST_BLOCK_SIZE && cache_surely_clear(extent)))
        next_allocator.free(block);
    else
        release_measured(block, extent, caller);
}

EXPORT CACHE_LINE_ALIGNED void free(void *block)
{
    const enum tracking level = tracking; /* This pairs with tracking_update(), so the filter exists. */

    if (likely(level == TRACK_NOTHING)) {
        /* This keeps the compiler from merging the two calls, which would cost each path one more jump. */
        __asm__ volatile("");
        next_allocator.free(block);
    } else if (likely(block && is_untracked_chunk(level, block))) {
        next_allocator.free(block);
    } else if (level == TRACK_OTHER_BLOCKS && block) {
        release_other_block(block, CALLER);
    } else {
        release_block(block, CALLER);
    }
}

void free_sized(void *block, size_t size)
{
    (void)size;
    free(block);
}

void free_aligned_sized(void *block, size_t alignment, size_t size)
{
    (void)alignment;
    (void)size;
    free(block);
}

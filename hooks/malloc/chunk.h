/*
 * Measures a live malloc block. A block's extent is the bytes that the program may use, and its footprint is
 * what freeing it can take away.
 *
 * These functions own no state and take no lock. The allocator's hooks may call them once `tracking` is above
 * TRACK_NOTHING.
 */
#ifndef HOOKS_MALLOC_CHUNK_H
#define HOOKS_MALLOC_CHUNK_H

#include "base/glibc_heap.h"
#include "base/range.h"
#include "base/side_heap.h"
#include "base/syscall.h"
#include "hooks/watch/next.h"

/* Whether the block is one of glibc's that has a mapping to itself, or is the side heap's. */
static inline bool is_mapped_chunk(const void *block)
{
    return next_allocator.is_glibc && (chunk_header(block) & CHUNK_IS_MAPPED);
}

/* Such a block passes for a mapped chunk, so that no fast path needs to know of it. It has no footprint. */
static inline bool is_side_block(const void *block)
{
    return next_allocator.is_glibc && side_heap_owns(block);
}

static inline bool is_in_glibc_heap(struct range block)
{
    return next_allocator.is_glibc && !is_mapped_chunk((void *)block.start);
}

/* For a block of glibc's that is not a mapped chunk. */
ALWAYS_INLINE struct range heap_chunk_extent(const void *block)
{
    return (struct range){(uintptr_t)block, (uintptr_t)block + chunk_size(block) - sizeof(size_t)};
}

/* For such a block too. Another thread may be changing the answer, so it is only a guess. */
static inline size_t heap_free_bytes_below(const void *block)
{
    return chunk_header(block) & CHUNK_BELOW_IN_USE ? 0 : ((const size_t *)block)[-2];
}

static inline struct range block_extent(void *block)
{
    if (next_allocator.is_glibc && !is_mapped_chunk(block))
        return heap_chunk_extent(block);
    return (struct range){(uintptr_t)block, (uintptr_t)block + next_allocator.usable_size(block)};
}

static inline struct range block_footprint(struct range extent)
{
    if (!is_mapped_chunk((void *)extent.start))
        return extent;

    /* The chunk's first word is its distance from the start of the mapping. Alignment may make it large. */
    const size_t *chunk = (const size_t *)extent.start - 2;
    const uintptr_t start = (uintptr_t)chunk - *chunk;
    return range_round(start, extent.end - start, sys_page_size());
}

#endif

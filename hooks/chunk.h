/* How the allocator's hooks measure a block. For allocate.c and release.c. */
#ifndef HOOKS_CHUNK_H
#define HOOKS_CHUNK_H

#include "hooks/internal.h"

enum { CHUNK_IS_MAPPED = 2, CHUNK_FLAGS = 7 }; /* in the size word before each of glibc's blocks */

/*
 * How free looks at a block. Before there is a table, only the extents of those with a mapping to themselves
 * are kept: their system calls hide the cost.
 */
enum scrutiny { UNWATCHED, MAPPED_CHUNKS, GLIBC_BLOCKS, OTHER_BLOCKS };
extern HIDDEN _Atomic enum scrutiny scrutiny;

ALWAYS_INLINE size_t chunk_word(const void *block)
{
    return ((const size_t *)block)[-1];
}

static inline bool is_mapped_chunk(const void *block)
{
    return next_allocator.is_glibc && (chunk_word(block) & CHUNK_IS_MAPPED);
}

/* For a block of glibc's in the heap. */
ALWAYS_INLINE struct range chunk_extent(const void *block)
{
    return (struct range){(uintptr_t)block,
                          (uintptr_t)block + (chunk_word(block) & ~(size_t)CHUNK_FLAGS) - sizeof(size_t)};
}

static inline struct range extent(void *block)
{
    if (next_allocator.is_glibc && !is_mapped_chunk(block))
        return chunk_extent(block);
    return (struct range){(uintptr_t)block, (uintptr_t)block + next_allocator.usable_size(block)};
}

/* What freeing the block can take away: for one with a mapping to itself, whole pages. */
static inline struct range footprint(struct range block)
{
    return is_mapped_chunk((void *)block.start) ? range_round(block.start, range_size(block), sys_page_size())
                                                : block;
}

/* Whether a peer could still write to the block. Asked once its entries are dead, when none can go idle any
 * more. */
static inline bool must_withhold(struct range block)
{
    return !hooks_config.pretend && cache_survey(block).revoking;
}

#endif

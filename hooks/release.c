/* free and its relatives. glibc unmaps and trims where no interposer sees it, so a freed block counts as
 * gone. */
#include "hooks/chunk.h"

#include <stdlib.h>

_Atomic enum scrutiny scrutiny;

EXPORT void free_sized(void *block, size_t size);
EXPORT void free_aligned_sized(void *block, size_t alignment, size_t size);

void hooks_free_block(void *block)
{
    const struct range pages = is_mapped_chunk(block) ? footprint(extent(block)) : (struct range){0, 0};

    next_allocator.free(block);
    if (pages.end)
        kinds_forget(pages);
}

void allocator_discard(struct range block)
{
    const struct range pages = footprint(block);
    const uint32_t change = cache_change_begin(pages);

    blocks_drop(block);
    cache_invalidate(pages, CAUSE_FREED);
    if (must_withhold(block))
        cache_withhold(block);
    else
        hooks_free_block((void *)block.start);
    cache_change_end(change);
}

static void release_measured(struct range block)
{
    if (unlikely((void *)block.start == probe_block))
        probe_arrived = true;
    if (!cache_may_overlap(footprint(block))) {
        blocks_drop(block);
        hooks_free_block((void *)block.start);
    } else if (!park_offer(block)) {
        allocator_discard(block);
    }
}

NOINLINE void allocator_release(void *block)
{
    if (!block || scrutiny == UNWATCHED) {
        next_allocator.free(block);
        return;
    }

    const struct range range = extent(block);
    if (range_size(range) < LARGE_BLOCK && !is_mapped_chunk(block) && block != probe_block &&
        (scrutiny == MAPPED_CHUNKS || cache_surely_clear(range)))
        next_allocator.free(block);
    else
        release_measured(range);
}

/* Nearly every block is small, in the heap and under no entry. */
ALWAYS_INLINE bool plainly_harmless(enum scrutiny how, const void *block)
{
    const size_t unusual = ~(size_t)(PROBE_SIZE - 1) | CHUNK_IS_MAPPED;

    if (likely(how == MAPPED_CHUNKS))
        return !(chunk_word(block) & CHUNK_IS_MAPPED);
    return how == GLIBC_BLOCKS && !(chunk_word(block) & unusual) && cache_surely_clear(chunk_extent(block));
}

EXPORT void free(void *block)
{
    const enum scrutiny how = scrutiny; /* pairs with allocator_arm(): the filter exists */

    if (likely(how == UNWATCHED)) {
        __asm__ volatile(""); /* keeps this jump apart from the next, which saves each of them a branch */
        next_allocator.free(block);
    } else if (likely(block && plainly_harmless(how, block))) {
        next_allocator.free(block);
    } else {
        allocator_release(block);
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

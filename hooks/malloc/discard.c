#include "hooks/malloc/discard.h"

#include "cache/blocks.h"
#include "cache/changes.h"
#include "cache/invalidate.h"
#include "hooks/malloc/blocks.h"
#include "hooks/malloc/chunk.h"
#include "hooks/malloc/policy.h"
#include "hooks/mmap/reclaim.h"
#include "hooks/watch/known_mappings.h"
#include "hooks/watch/unwatch.h"

void block_free(void *block)
{
    if (!is_mapped_chunk(block)) {
        next_allocator.free(block);
        return;
    }

    const struct range footprint = block_footprint(block_extent(block));
    unwatch_before_unmap(footprint);
    next_allocator.free(block);
    known_mappings_forget(footprint);
}

void block_invalidate(struct range block)
{
    const struct range footprint = block_footprint(block);

    cache_invalidate(footprint, CAUSE_FREED);
    /* An entry may outlive a free, but not one that is sure to unmap its pages. */
    if (is_mapped_chunk((void *)block.start))
        cache_invalidate(footprint, CAUSE_UNMAPPED);
}

void block_discard(struct range block)
{
    const struct range footprint = block_footprint(block);
    const uint32_t change = cache_change_begin(footprint);
    size_t kept_bytes = cache_bytes_under(footprint);

    blocks_drop(block);
    block_invalidate(block);
    if (block_policy->needs_quarantine(block)) {
        cache_quarantine(block);
        kept_bytes = range_size(block);
    } else {
        block_free((void *)block.start);
    }
    cache_change_end(change);
    reclaim_note_release(kept_bytes);
}

#include "hooks/malloc/discard.h"

#include "cache/blocks.h"
#include "cache/changes.h"
#include "cache/invalidate.h"
#include "cache/reaper.h"
#include "hooks/malloc/blocks.h"
#include "hooks/malloc/chunk.h"
#include "hooks/malloc/policy.h"
#include "hooks/mmap/migration.h"
#include "hooks/mmap/reclaim.h"
#include "hooks/watch/config.h"
#include "hooks/watch/known_mappings.h"
#include "hooks/watch/unwatch.h"

/*
 * While a block is in quarantine the heap must find another. Beyond this size, faulting in that one's pages
 * costs more than a wait for the reaper. A new mapping has new pages in any case.
 */
enum { LARGEST_IN_QUARANTINE = 256 << 10 };
/* A wait for the reaper costs several times the registration of a smaller region. */
enum { REGION_WORTH_A_WAIT = 1 << 20 };

void block_free(void *block)
{
    if (!is_mapped_chunk(block)) {
        next_allocator.free(block);
        return;
    }

    const struct range footprint = block_footprint(block_extent(block));
    unwatch_before_unmap(footprint);
    migration_before_release(footprint, false);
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

bool block_must_wait(struct range block)
{
    const size_t largest = is_mapped_chunk((void *)block.start) ? SPARE_BYTES : LARGEST_IN_QUARANTINE;

    if (!block_policy->needs_quarantine(block))
        return false;
    if (range_size(block) <= largest || !reclaim_await_round())
        return true;
    return block_policy->needs_quarantine(block);
}

/*
 * A provider's record of a region is a small block, which may lie above this one. glibc shrinks a heap as a
 * large block is freed, and only down to the highest one in use, so the regions are closed first. Returns
 * true if the block must wait in quarantine for that.
 */
static bool must_follow_its_regions(struct range block, size_t largest_region)
{
    if (hooks_config.observe || !cache_bytes_under(block))
        return false;
    if (largest_region >= REGION_WORTH_A_WAIT)
        reclaim_await_round();
    return cache_is_reaper();
}

void block_discard(struct range block)
{
    const struct range footprint = block_footprint(block);
    const uint32_t change = cache_change_begin(footprint);
    const bool in_heap = is_in_glibc_heap(block);
    const size_t largest_region = in_heap ? cache_largest_entry(block) : 0;

    blocks_drop(block);
    block_invalidate(block);

    const bool must_wait =
        block_must_wait(block) || (in_heap && must_follow_its_regions(block, largest_region));
    const size_t kept_bytes = must_wait ? range_size(block) : cache_bytes_under(footprint);
    if (must_wait)
        cache_quarantine(block);
    else
        block_free((void *)block.start);
    cache_change_end(change);
    reclaim_note_release(kept_bytes);
}

#include "hooks/malloc/discard.h"

#include "base/clock.h"
#include "base/fork.h"
#include "cache/blocks.h"
#include "cache/changes.h"
#include "cache/invalidate.h"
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

static INHERITED _Atomic uint64_t last_shrink_ns;

static void free_heap_block(void *block)
{
    const char *old_break = glibc_break;

    next_allocator.free(block);
    if (glibc_break < old_break)
        store_relaxed(last_shrink_ns, clock_ns());
}

uint64_t block_last_shrank_heap_ns(void)
{
    return load_relaxed(last_shrink_ns);
}

void block_free(void *block)
{
    if (!is_mapped_chunk(block)) {
        free_heap_block(block);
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

bool blocks_may_be_held(void)
{
    return !next_allocator.destroys_heaps || hooks_config.parking == PARK_ALWAYS;
}

bool block_await_closes(struct range block)
{
    return !block_policy->needs_quarantine(block) ||
           (reclaim_await_round() && !block_policy->needs_quarantine(block));
}

bool block_must_wait(struct range block)
{
    const bool may_hold = blocks_may_be_held();
    const size_t largest = is_mapped_chunk((void *)block.start) ? SPARE_BYTES : LARGEST_IN_QUARANTINE;

    if (may_hold && range_size(block) <= largest)
        return block_policy->needs_quarantine(block);
    return !block_await_closes(block) && may_hold;
}

void block_discard(struct range block)
{
    const struct range footprint = block_footprint(block);
    const uint32_t change = cache_change_begin(footprint);

    blocks_drop(block);
    block_invalidate(block);

    const bool must_wait = block_must_wait(block);
    const size_t kept_bytes = must_wait ? range_size(block) : cache_bytes_under(footprint);
    if (must_wait)
        cache_quarantine(block);
    else
        block_free((void *)block.start);
    cache_change_end(change);
    reclaim_note_release(kept_bytes);
}

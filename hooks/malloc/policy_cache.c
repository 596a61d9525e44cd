#include "hooks/malloc/policy_cache.h"

#include "cache/blocks.h"
#include "hooks/malloc/blocks.h"
#include "hooks/malloc/discard.h"
#include "hooks/malloc/park.h"
#include "hooks/malloc/tracking.h"
#include "hooks/watch/config.h"
#include "hooks/watch/next.h"

static void *unpark(size_t size, size_t alignment)
{
    /* Under PARK_ALWAYS a block keeps its entries, whatever its next owner does with it. */
    const bool review = hooks_config.parking != PARK_ALWAYS;

    return (void *)park_take(size, alignment, review).start;
}

/*
 * Where the sizes of recurring blocks vary, they are rounded up to a power of two. Each block then fits many
 * of the later requests, and few blocks are ever registered. An allocator that trusts a sized free must be
 * asked for the size that the program will give it.
 */
static size_t padded_size(size_t size)
{
    if (size < LARGE_BLOCK || next_allocator.class_size || !park_sizes_vary_near(size))
        return size;
    return (size_t)2 << log2_floor(size - 1);
}

static void note_allocation(struct range block, size_t size)
{
    const size_t padded = padded_size(size);

    if (padded > size && range_size(block) >= padded)
        blocks_expect_growth(block);
}

static bool needs_quarantine(struct range block)
{
    return cache_survey(block).revoking;
}

const struct block_policy cache_policy = {
    .park = park_offer,
    .end_parking = block_discard,
    .unpark = unpark,
    .padded_size = padded_size,
    .note_allocation = note_allocation,
    .needs_quarantine = needs_quarantine,
};

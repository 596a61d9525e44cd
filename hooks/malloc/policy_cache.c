#include "hooks/malloc/policy_cache.h"

#include "cache/blocks.h"
#include "hooks/malloc/discard.h"
#include "hooks/malloc/park.h"
#include "hooks/watch/config.h"

static void *unpark(const struct allocation *allocation)
{
    /* Under PARK_ALWAYS a block keeps its entries, whatever its next owner does with it. */
    const bool review = hooks_config.parking != PARK_ALWAYS;

    return (void *)park_take(allocation, review).start;
}

static bool needs_quarantine(struct range block)
{
    return cache_survey(block).revoking;
}

const struct block_policy cache_policy = {
    .park = park_offer,
    .end_parking = block_discard,
    .unpark = unpark,
    .note_allocation = policy_ignore_allocation,
    .needs_quarantine = needs_quarantine,
};

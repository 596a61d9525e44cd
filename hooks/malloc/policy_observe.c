#include "hooks/malloc/policy_observe.h"

#include "base/lock.h"
#include "hooks/malloc/park.h"

/* This is a ring of the last allocations that a parked block would have served. */
DEFINE_LOCK(reused_lock);
static INHERITED struct range reused[MAX_PARKED];
static INHERITED uint32_t reused_count;

static bool pretend_to_park(struct range block)
{
    park_offer(block);
    return false;
}

static void pretend_to_unpark(struct range block, size_t size)
{
    const struct allocation allocation = {.size = size, .alignment = 1};

    if (!park_take(&allocation, false).start)
        return;
    lock_acquire(&reused_lock);
    reused_count++;
    reused[reused_count % MAX_PARKED] = block;
    lock_release(&reused_lock);
}

const struct block_policy observe_policy = {
    .park = pretend_to_park,
    .end_parking = policy_ignore_block,
    .unpark = policy_never_unpark,
    .note_allocation = pretend_to_unpark,
    .needs_quarantine = policy_never_hold,
};

bool park_would_have_reused(struct range range)
{
    bool found = false;

    lock_acquire(&reused_lock);
    for (uint32_t i = 0; i < MAX_PARKED && !found; i++) {
        found = range_covers(reused[i], range);
        if (found)
            reused[i] = (struct range){0, 0};
    }
    lock_release(&reused_lock);
    return found;
}

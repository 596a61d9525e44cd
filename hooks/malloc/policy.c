#include "hooks/malloc/policy.h"

#include "base/fork.h"

void policy_ignore_block(struct range block)
{
    (void)block;
}

void *policy_never_unpark(const struct allocation *allocation)
{
    (void)allocation;
    return NULL;
}

bool policy_never_hold(struct range block)
{
    (void)block;
    return false;
}

void policy_ignore_allocation(struct range block, size_t size)
{
    (void)block;
    (void)size;
}

static const struct block_policy unarmed_policy = {
    .park = policy_never_hold,
    .end_parking = policy_ignore_block,
    .unpark = policy_never_unpark,
    .note_allocation = policy_ignore_allocation,
    .needs_quarantine = policy_never_hold,
};

INHERITED _Atomic(const struct block_policy *) block_policy = &unarmed_policy;

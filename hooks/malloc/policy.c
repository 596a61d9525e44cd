#include "hooks/malloc/policy.h"

#include "base/fork.h"

void policy_ignore_block(struct range block)
{
    (void)block;
}

void *policy_never_unpark(size_t size, size_t alignment)
{
    (void)size;
    (void)alignment;
    return NULL;
}

size_t policy_never_pad(size_t size)
{
    return size;
}

bool policy_never_hold(struct range block)
{
    (void)block;
    return false;
}

static void ignore_allocation(struct range block, size_t size)
{
    (void)block;
    (void)size;
}

static const struct block_policy unarmed_policy = {
    .park = policy_never_hold,
    .end_parking = policy_ignore_block,
    .unpark = policy_never_unpark,
    .padded_size = policy_never_pad,
    .note_allocation = ignore_allocation,
    .needs_quarantine = policy_never_hold,
};

INHERITED _Atomic(const struct block_policy *) block_policy = &unarmed_policy;

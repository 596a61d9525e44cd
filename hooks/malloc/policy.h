/*
 * What the allocator's hooks do with registered blocks. hooks_arm() chooses `cache_policy`, which holds
 * blocks back from the allocator, or `observe_policy`, which only works out what the first would have done.
 * Until then no block is registered, and a policy that does nothing stands in.
 *
 * This module owns only the choice, and takes no lock. The allocator's hooks and the reaper use it, but never
 * on a fast path.
 */
#ifndef HOOKS_MALLOC_POLICY_H
#define HOOKS_MALLOC_POLICY_H

#include "base/atomics.h"
#include "base/range.h"

/* What the program has asked the allocator for. */
struct allocation {
    size_t size, alignment;
    bool zeroed;
    uint64_t origin; /* See hooks/malloc/origins.h. */
};

struct block_policy {
    /* The program has freed a block that may have entries. Returns true if it is held back. */
    bool (*park)(struct range block);
    /* A parked block's time is up. */
    void (*end_parking)(struct range block);
    /* Returns a parked block for this allocation, or NULL. */
    void *(*unpark)(const struct allocation *allocation);
    /* The program is about to get this block, for which it asked `size` bytes. */
    void (*note_allocation)(struct range block, size_t size);
    /*
     * Whether a peer could still write to the block, so that it must wait in quarantine until its entries are
     * closed. Invalidate them first, so that none can become idle after the answer.
     */
    bool (*needs_quarantine)(struct range block);
};

extern HIDDEN _Atomic(const struct block_policy *) block_policy;

/* These are the operations that leave the allocator's behaviour as it is. */
void policy_ignore_block(struct range block);
void *policy_never_unpark(const struct allocation *allocation);
void policy_ignore_allocation(struct range block, size_t size);
bool policy_never_hold(struct range block);

#endif

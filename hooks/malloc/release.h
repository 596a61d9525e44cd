/*
 * The interposers of free and its relatives. A block that no entry lies on goes straight to the allocator.
 * Any other is parked, or has its entries invalidated first.
 *
 * This module owns no state. For a block that has an entry it takes the table's lock and `park_lock`, one at
 * a time, so like any free it is not for a signal handler. It may run before any constructor.
 */
#ifndef HOOKS_MALLOC_RELEASE_H
#define HOOKS_MALLOC_RELEASE_H

#include "cache/blocks.h"
#include "hooks/malloc/chunk.h"
#include "hooks/malloc/unparked.h"
#include "hooks/watch/selftest.h"

/* Most large blocks lie in a heap and under no entry. At a free, only the record of one must go. */
ALWAYS_INLINE bool block_is_only_recorded(const void *block, struct range extent)
{
    return !is_mapped_chunk(block) && block != selftest_target && !unparked_may_be_charged(extent) &&
           cache_is_quiet(extent);
}

/* Whether the allocator may free or resize the block with no more ado. */
bool block_is_untracked(const void *block, struct range extent);
/* Does what our free does, even where another library's free comes ahead of it. `caller` may be NULL. */
void release_block(void *block, const void *caller);

#endif

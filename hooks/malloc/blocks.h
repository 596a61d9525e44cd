/*
 * The extents of large malloc blocks, and how much of one a miss should register. A block may be forgotten at
 * any time, and is then merely not widened, or not parked if it is mapped.
 *
 * This module takes no lock. blocks_widen() is for program context, and the rest are for the allocator's
 * hooks.
 */
#ifndef HOOKS_MALLOC_BLOCKS_H
#define HOOKS_MALLOC_BLOCKS_H

#include "base/range.h"

/* The block is at least a LARGE_BLOCK. */
void blocks_add(struct range block, uint64_t origin);
/* Returns where the block was allocated, or NO_ORIGIN. */
uint64_t blocks_origin(struct range block);
/* This ignores a smaller block. */
void blocks_drop(struct range block);

/*
 * Returns what to register for a miss on `range`: that range, or as much of its block around it as is
 * resident. A block of more than `limit` bytes is never widened. `for_peers` says that the registration has
 * remote rights.
 */
struct range blocks_widen(struct range range, size_t limit, bool for_peers);

#endif

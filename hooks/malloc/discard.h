/*
 * Gives a block back to the allocator. glibc unmaps and trims where no interposer sees it, so the pages of a
 * freed block count as gone.
 *
 * This module owns one time. It is for the allocator's hooks and the reaper.
 */
#ifndef HOOKS_MALLOC_DISCARD_H
#define HOOKS_MALLOC_DISCARD_H

#include "base/range.h"

/* Whether a freed block may be kept from the allocator. Its heap must not be destroyed meanwhile. */
bool blocks_may_be_held(void);
/* Invalidates the entries on a block that is about to be freed or resized. */
void block_invalidate(struct range block);
/*
 * Waits for the reaper if a peer could still write to the block, and returns whether none can now. Invalidate
 * its entries first. Takes the table's lock.
 */
bool block_await_closes(struct range block);
/* Whether the block must wait in quarantine instead. The same conditions apply. */
bool block_must_wait(struct range block);
/*
 * Invalidates the block's entries, and then frees or quarantines it. Takes the table's lock, and may wait for
 * the reaper.
 */
void block_discard(struct range block);
/* For a block that has no entry left, such as one whose quarantine has ended. Takes no lock of fimrc's. */
void block_free(void *block);
/* When glibc last gave back a part of its main heap at such a free, or 0. */
uint64_t block_last_shrank_heap_ns(void);

#endif

/*
 * Gives a block back to the allocator. glibc unmaps and trims where no interposer sees it, so the pages of a
 * freed block count as gone.
 *
 * This module owns one time. It is for the allocator's hooks and the reaper.
 */
#ifndef HOOKS_MALLOC_DISCARD_H
#define HOOKS_MALLOC_DISCARD_H

#include "base/range.h"

/* Invalidates the entries on a block that is about to be freed or resized. */
void block_invalidate(struct range block);
/*
 * Whether the block must wait in quarantine, because a peer could still write to it. Invalidate its entries
 * first. Takes the table's lock, and may wait for the reaper.
 */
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

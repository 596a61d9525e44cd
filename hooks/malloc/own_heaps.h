/*
 * jemalloc and mimalloc let a program make heaps of its own, and destroy one with all its blocks. No hook
 * sees that, so such a block must never be held back from the allocator.
 *
 * This module owns one count, and may take a lock of jemalloc's. It is for the allocator's hooks.
 */
#ifndef HOOKS_MALLOC_OWN_HEAPS_H
#define HOOKS_MALLOC_OWN_HEAPS_H

#include "base/range.h"

/* Call it at start-up, after next_identify_allocator(). */
void own_heaps_init(void);
/* True only if nothing but a free can end this live block. */
bool block_lasts_until_freed(struct range block);

#endif

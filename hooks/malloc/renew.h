/*
 * Makes a freed block fit for another owner without giving it back. The program may count on free to undo
 * its own mprotect, mmap, madvise or mlock within a large block.
 *
 * This module owns no state, and tries `known_mappings_lock`. It is for the allocator's hooks.
 */
#ifndef HOOKS_MALLOC_RENEW_H
#define HOOKS_MALLOC_RENEW_H

#include "base/range.h"

/* Returns false if that cannot be done, and then the block must go back to the allocator. */
bool block_renew(struct range block);

#endif

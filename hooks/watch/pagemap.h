/* Reads which pages lie under a range. It has no state or lock. Program context. */
#ifndef HOOKS_WATCH_PAGEMAP_H
#define HOOKS_WATCH_PAGEMAP_H

#include "base/range.h"

/*
 * Returns a digest of the page frames under the range, or 0 if they cannot be read. Without CAP_SYS_ADMIN the
 * kernel hides the frames, and the digest shows only which pages are present.
 */
uint64_t pagemap_fingerprint(struct range range);

/* Extends the range both ways, within `bounds`, over the pages that can be pinned without allocating one. */
struct range pagemap_grow_over_resident(struct range range, struct range bounds);

#endif

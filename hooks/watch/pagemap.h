/* Reads which pages lie under a range, for FIMRC_VERIFY. It has no state or lock. Program context. */
#ifndef HOOKS_WATCH_PAGEMAP_H
#define HOOKS_WATCH_PAGEMAP_H

#include "base/range.h"

/*
 * Returns a digest of the page frames under the range, or 0 if they cannot be read. Without CAP_SYS_ADMIN the
 * kernel hides the frames, and the digest shows only which pages are present.
 */
uint64_t pagemap_fingerprint(struct range range);

#endif

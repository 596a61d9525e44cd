/*
 * How the table learns that pages are going away. All of this may run in any hook and in a signal handler. It
 * allocates nothing, calls no back end, and takes the table's lock only if that is free.
 */
#ifndef CACHE_INVALIDATE_H
#define CACHE_INVALIDATE_H

#include "cache/tables.h"

/* Beyond this the tree is quicker than the filter. */
enum { SHORT_RANGE = 8 * GRANULE };

/* True only if no entry lies on the range. It looks at every granule, so keep to a SHORT_RANGE. */
ALWAYS_INLINE bool cache_surely_clear(struct range range)
{
    for (;;) {
        const uintptr_t last_in_granule = range.start | (GRANULE - 1);

        if (likely(last_in_granule >= range.end - 1))
            return granule_clear(range.start, range.end);
        if (!granule_clear(range.start, last_in_granule + 1))
            return false;
        range.start = last_in_granule + 1;
    }
}

/* Whether an entry, even a pending or an invalid one, may overlap the range. */
bool cache_may_overlap(struct range range);
/* Whether such an entry may hold a registration, which a subscription does not. */
bool cache_may_pin(struct range range);
/* The size of the largest entry that could be served and overlaps the range. It is only a guess. */
size_t cache_largest_entry(struct range range);
/* About how many bytes of the range the reaper could unpin. It errs towards the whole range. */
size_t cache_bytes_under(struct range range);

/* Once this returns, no entry that overlaps the range now is served again. */
void cache_invalidate(struct range range, enum cause cause);

#endif

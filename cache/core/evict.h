/*
 * The limits on idle entries, and the choice of which entry gives way. These functions need the table's lock.
 *
 * A newcomer that has not been reused gives way to the next newcomer. So a scan, or a cycle longer than the
 * table, churns one place and leaves the rest alone. Only a range that returns after its eviction moves the
 * clock's hand, and takes the place of an entry that has not been used since the hand last passed.
 */
#ifndef CACHE_CORE_EVICT_H
#define CACHE_CORE_EVICT_H

#include "cache/types.h"

void evict_set_limits(struct cache_limits limits);
/* Invalidates one idle entry that is not exempt. Returns false if there is none. */
bool evict_one(void);
/* `newcomer` has just become idle, or is NULL. This drops the lock while it closes what it has evicted. */
void evict_to_limits(struct entry *newcomer);

#endif

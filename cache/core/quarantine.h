/*
 * Freed blocks that are kept from the allocator until the invalid entries on them are closed, so that a peer
 * with an old key cannot write to a block's next contents. These functions need the table's lock.
 */
#ifndef CACHE_CORE_QUARANTINE_H
#define CACHE_CORE_QUARANTINE_H

#include "cache/types.h"

bool quarantine_start(void);
void quarantine_add(struct range block);
/* Whether a block stays in quarantine until this entry on it is closed. */
bool quarantine_waits_for(const struct entry *entry);
bool quarantine_is_empty(void);
/* Frees the oldest blocks, up to the first that must still wait. It drops the lock for each. */
void quarantine_release_ready(void);

#endif

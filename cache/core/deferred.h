/*
 * Invalidations that found the table's lock taken. While any waits here, every request is diverted to the
 * lock, and whoever takes the lock applies them first.
 */
#ifndef CACHE_CORE_DEFERRED_H
#define CACHE_CORE_DEFERRED_H

#include "cache/types.h"

/* If more than this many are waiting, every entry is invalidated. */
enum { MAX_DEFERRED = 256 };

/* Takes no lock, and may be called anywhere. */
void deferred_add(struct range range, enum cause cause);
/* Needs the table's lock. */
void deferred_apply(void);

#endif

/*
 * Finds an entry for a request: first by hint, then by a walk of the tree without the lock, and last under
 * the table's lock. Program context.
 */
#ifndef CACHE_LOOKUP_H
#define CACHE_LOOKUP_H

#include "cache/types.h"

/* Returns an entry with a reference for the caller, or else NULL, and then fills `miss`. */
struct entry *cache_get(const struct request *request, struct miss *miss);
/* The part of cache_get() that takes no lock, which finds nearly every hit. */
struct entry *cache_get_unlocked(struct thread_context *self, const struct request *request);
/* Records a request that is not looked up, and says whether its address has been asked for before. */
bool cache_seen_before(const struct request *request);
/* Returns the held entry with this handle that begins at `start`, or NULL. */
struct entry *cache_find_held(uintptr_t start, const void *handle);

#endif

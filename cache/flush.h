/*
 * Closes entries at a caller's request, and waits for those that other threads are closing. An entry that is
 * held is closed by its last put instead. These functions take the table's lock. Program context.
 */
#ifndef CACHE_FLUSH_H
#define CACHE_FLUSH_H

#include "cache/types.h"

void cache_flush(void);
void cache_flush_except_exempt(void);
/*
 * For a fork, or a call to the device that has failed for want of pins. It invalidates the entries that pin,
 * except exempt ones, and waits a bounded time for the reaper to close the idle ones. A child may close a
 * held one, and that destroys the parent's too.
 */
void cache_flush_pins(void);
void cache_partition_drain(const struct partition *partition);
/* For a forked child that is about to close the partition's domain. Elsewhere it does nothing. */
void cache_partition_close_inherited(const struct partition *partition);
/* Closes the entries that are invalid now, without waiting for the reaper to wake. */
void cache_close_invalid(void);
/* Call it before a real registration with a chosen key. It closes an idle or invalid entry with that key. */
void cache_free_key(const void *domain, uint64_t key);

/*
 * For a provider that has run out of resources. Closes invalid entries and then idle ones, up to `count` in
 * all. Returns false if another attempt is futile. `closes_seen` starts as cache_closes() from before the
 * first one.
 */
bool cache_evict_for_retry(uint64_t count, uint32_t *closes_seen);
/* Takes no lock. */
uint32_t cache_closes(void);

#endif

/*
 * Changes of mappings that are under way, which keep a miss from caching pages that are about to go. Nothing
 * here takes a lock. The first four functions may run in any hook and in a signal handler.
 */
#ifndef CACHE_CHANGES_H
#define CACHE_CHANGES_H

#include "cache/types.h"

/* While more changes than this are under way, nothing at all is inserted. */
enum { MAX_CHANGES = 128 };

/* Nothing that overlaps the range is inserted between these two. Call cache_invalidate() after the first. */
uint32_t cache_change_begin(struct range range);
void cache_change_end(uint32_t change);

/*
 * Reading a userfaultfd event lets the thread that caused it run on before we know the range. Hits and misses
 * wait between these two. Only one thread may call them.
 */
void cache_events_begin(void);
void cache_events_end(void);

/* For a miss that has just made its entry pending. */
bool cache_change_overlaps(struct range range);
/* Waits for cache_events_end(), if events are being read. Returns false if that takes too long. */
bool cache_events_await(void);

#endif

/*
 * The real closing of invalid entries. These functions need the table's lock, and drop it while they call the
 * back end or wait. Program context.
 */
#ifndef CACHE_CORE_CLOSE_H
#define CACHE_CORE_CLOSE_H

#include "cache/types.h"

/* Closes an invalid entry unless it is held. Returns the back end's result, or 0 if it is held. */
int close_entry(struct entry *entry);
/* Works through the close queue, for at most so many entries. */
void close_queued(uint32_t most);
void close_all_queued(void);
/*
 * Closes an invalid entry or waits for the thread that is closing it. Returns whether the lock was dropped.
 */
bool close_or_await(struct entry *entry);

/*
 * Waits until some close has ended. Ask close_in_this_thread() first, since a thread cannot wait for itself.
 */
void close_await_any(void);

/* These two need no lock. */
bool close_in_this_thread(void);
/* How many closes have ended. It wraps around. */
uint32_t close_count(void);

#endif

/*
 * The real closing of invalid entries. These functions need the table's lock, and drop it while they call the
 * back end or wait. Program context.
 */
#ifndef CACHE_CORE_CLOSE_H
#define CACHE_CORE_CLOSE_H

#include "cache/types.h"

/* The domain whose entries this thread may close although the reaper may not, or NULL. */
extern HIDDEN __thread const void *closable_domain;

/*
 * Closes an invalid entry, unless it is held or this thread may not. Returns the back end's result, or else
 * 0.
 */
int close_entry(struct entry *entry);
/* For the last put of an abandoned entry. The program asked for this close, so it is made if that is safe. */
int close_abandoned(struct entry *entry);
/* For a child that closes a domain. Closes what a provider's own cache would close then. */
void close_unheld_abandoned(const struct partition *partition);
/* Returns the next queued entry that this thread may close, or NULL. */
struct entry *close_next(void);
/* The same for `closable_domain` alone. Without the lock the answer is only a guess. */
struct entry *close_next_for_program(void);
/* Works through those, for at most so many entries. */
void close_queued(uint32_t most);
void close_all_queued(void);
/* Closes an invalid entry or waits for the thread closing it. Returns whether the lock was dropped. */
bool close_or_await(struct entry *entry);

/* Waits until some close ends. Ask close_in_this_thread() first, as a thread cannot wait for itself. */
void close_await_any(void);

/* These two need no lock. */
bool close_in_this_thread(void);
/* How many closes have ended. It wraps around. */
uint32_t close_count(void);

/* Waits for the closes that other threads have begun by now. This one needs no lock, and takes none. */
void close_await_begun(uint64_t patience_ns);

#endif

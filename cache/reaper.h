/*
 * The reaper, a service thread that closes invalid and expired entries and then frees the blocks that were in
 * quarantine for them. The thread takes the table's lock, and the functions here do not. Program context.
 */
#ifndef CACHE_REAPER_H
#define CACHE_REAPER_H

#include "cache/types.h"

/* Does nothing if the reaper already runs. Returns false if no thread could be had. */
bool cache_start_reaper(void);
/* Starts the reaper afresh if it is stuck at a lower priority than the caller's. This waits for its round. */
void cache_replace_lowered_reaper(void);
/* These two may be called anywhere. */
bool cache_is_reaper(void);
void cache_wake_reaper(void);
/*
 * Waits a bounded time for the reaper to run its chores, close the invalid entries and empty the quarantine.
 * Returns whether it has. This too may be called anywhere.
 */
bool cache_await_reaper(void);
/*
 * The same for a fork, or for a call that has failed. It also waits after a wait in vain, and during a fork
 * if anything is to be closed. Returns whether the call is worth repeating.
 */
bool cache_await_reaper_urgently(void);

/*
 * Between these two the reaper stays out of providers. The first waits a bounded
 * time for it to leave one.
 */
void cache_pause_reaper_for_fork(void);
void cache_resume_reaper_after_fork(void);
/* The same for good. From then on only a partition that stands for a provider's cache gets new entries. */
void cache_retire_reaper(void);
bool cache_reaper_is_retired(void);
/*
 * Waits a bounded time for the calls into providers that the cache has begun, on the reaper or as closes on
 * other threads. The brief `action` runs before the reaper makes another.
 */
void cache_between_provider_calls(void (*action)(void));

#endif

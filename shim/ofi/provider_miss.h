/*
 * Keeps the reaper out of a guarded cache while a thread of the program has a miss in it. Two faults of
 * libfabric need that. From 2.6 a miss takes a tree node off a list with no lock, and the reaper's calls put
 * nodes on that list. And before 2.6 EFA's close frees a key before it forgets it, so a miss can get that
 * key.
 *
 * Such a miss is seen when it reaches libibverbs, and is over when it subscribes. Two threads of the program
 * race there without fimrc too, so only the latest miss is followed. It takes no lock. Program context.
 */
#ifndef SHIM_OFI_PROVIDER_MISS_H
#define SHIM_OFI_PROVIDER_MISS_H

#include <stdbool.h>

/* Until this is called, the rest do nothing. */
void provider_miss_start_following(void);

/* These go around each call to libibverbs that registers. Give the first one's result to the second. */
bool provider_miss_before_pin(void);
void provider_miss_after_pin(bool followed);
/* The cache has subscribed to the new region. */
void provider_miss_end(void);

/* Call it before each call into the cache. On the reaper it waits a bounded time for a miss to end. */
void provider_miss_await(void);

#endif

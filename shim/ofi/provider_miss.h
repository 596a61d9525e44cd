/*
 * Keeps our closes and a registration of the program's apart, from the moment that libibverbs has pinned the
 * pages. Two faults of libfabric need that. Before 2.6 EFA's close frees a key before it forgets it, so a
 * registration can get that key, and must let the close end before it goes on. And from 2.6 a miss in a
 * guarded cache then takes a tree node off a list with no lock, and the reaper's calls put nodes on that
 * list.
 *
 * The pinning itself, which may be slow, holds nobody up. A miss is over when it subscribes. Two threads of
 * the program race there without fimrc too, so only the latest miss is followed. It takes no lock. Program
 * context.
 */
#ifndef SHIM_OFI_PROVIDER_MISS_H
#define SHIM_OFI_PROVIDER_MISS_H

#include <stdint.h>

#define ANY_CACHE UINT64_MAX

/* Until this is called, the rest do nothing. */
void provider_miss_start_following(void);

/* Call it after each call to libibverbs that registers. It leaves errno alone. */
void provider_miss_after_pin(const void *protection_domain);
/*
 * The monitor is not told which cache is calling, but the protection domain of this thread's last pin tells
 * most apart. Returns one bit for it, or ANY_CACHE if there has been no pin since the last call.
 */
uint64_t provider_miss_take_cache_bit(void);
/* The cache has subscribed to the new region. */
void provider_miss_end(void);

/* Call it before each call into the cache. On the reaper it waits a bounded time for a miss to end. */
void provider_miss_await(void);

#endif

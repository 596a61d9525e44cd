/*
 * What happens to memory. The interposers tell cache/ which ranges die; this header is what a front end asks
 * in return. Until hooks_arm() the interposers only forward. Program context, unless a function says
 * otherwise.
 *
 * docs/architecture.md has the order of the locks.
 */
#ifndef HOOKS_HOOKS_H
#define HOOKS_HOOKS_H

#include "cache/sys.h"

enum watcher_use { WATCHER_IF_POSSIBLE, WATCHER_REQUIRED, WATCHER_NEVER };
enum parking { PARK_RECURRING, PARK_NEVER, PARK_ALWAYS };

struct hooks_config {
    enum watcher_use watcher;
    enum parking parking;
    uint64_t park_always_ns; /* how long under PARK_ALWAYS */
    uint64_t largest_parked;
    bool shared_memory;
    bool pretend; /* the entries are imaginary, so no block is held back */
};

/* Finds the next definitions, the first time. It needs the loader's lock, so the caller holds none of ours.
 */
void hooks_init(void);
/* Once, after cache_start(). */
void hooks_arm(const struct hooks_config *config);
/* Finds out whether calls still reach the interposers. */
void hooks_self_test(void);
/* Some calls are known not to, so from now on only what userfaultfd watches is cached. */
void hooks_distrust(void);

enum verdict {
    MEMORY_WATCHED,
    MEMORY_SHARED,
    MEMORY_STACK,
    MEMORY_READ_ONLY,
    MEMORY_UNKNOWN,
    MEMORY_UNWATCHED,
};

/* Says whether a range may be cached, and starts to watch it if so. A pending entry must already cover it. */
enum verdict hooks_watch(struct range range, bool pins);
/* The same from memory alone, and with no pending entry: MEMORY_WATCHED stands for "not known to be refused".
 */
enum verdict hooks_recall(struct range range);
/* Waits until the kernel has no unmap in flight that the watcher has yet to hear of. False if it never has.
 */
bool hooks_await_quiet(void);
/* A digest of the page frames under a range; without CAP_SYS_ADMIN, of which pages are present. 0 if unknown.
 */
uint64_t hooks_fingerprint(struct range range);

/* What to register for a miss: the range, or more of its malloc block, but no more than `limit` bytes. */
struct range hooks_widen(struct range range, size_t limit, bool for_peers);
/* When pretending: whether the range lies in a block that parking would have handed back registered. */
bool hooks_would_unpark(struct range range);

/* Whether registered pages may be missing or stale after a fork, so that idle entries must close before one.
 */
bool hooks_fork_is_unsafe(void);
/* Whether registering a page has been seen to hide it from forked children. */
bool hooks_pages_hidden_from_children(void);

/* The callbacks of struct cache_config. */
void hooks_free_block(void *block);
uint64_t hooks_chores(uint64_t now_ns);
void hooks_forked(void);
void hooks_deserted(void);
/* From fork's child handler. */
void hooks_after_fork(void);
/* Gives every parked block back to the allocator. */
void hooks_unpark_all(void);

struct layer_status {
    bool active;
    const char *note;
};

struct hooks_status {
    struct layer_status mapping_kinds, allocator, mapping_calls, watcher;
    uint64_t parked, unparked;
};

struct hooks_status hooks_status(void);

#endif

/*
 * The process's one table of registrations, for front ends. It knows no provider: a space carries the
 * callback that closes. All of this is for program context. cache/lease.h has the hit, cache/change.h the
 * hooks' side.
 */
#ifndef CACHE_CACHE_H
#define CACHE_CACHE_H

#include "cache/types.h"

struct cache_limits {
    uint64_t bytes, regions; /* idle ones */
    uint64_t pinned_bytes;   /* the same in whole pages, where the space pins */
};

struct cache_config {
    uint32_t capacity; /* entries, held ones included; at most MAX_ENTRIES */
    uint64_t idle_timeout_ns;
    bool no_membarrier;                  /* act as if the kernel refused it */
    void (*free_block)(void *block);     /* ends a cache_withhold() */
    uint64_t (*chores)(uint64_t now_ns); /* run by the reaper when it wakes; returns when to run next */
    void (*forked)(void);                /* before a forked child first uses the table */
    void (*deserted)(void);              /* before the services stop, since no program thread needs them */
};

struct cache_stats {
    uint64_t ended[CAUSE_COUNT];
    uint64_t peak_idle_bytes, peak_idle_regions;
    uint64_t refetched_bytes, refetched_regions;
    uint64_t writable_kept;
    uint64_t close_ns;
};

/* From a constructor: the services run at least as long as the calling thread. */
void cache_anchor(void);
/* The same for any thread that is about to start a service. */
void cache_count_thread(void);
/* Once. If it fails, nothing else here may be called. */
bool cache_start(const struct cache_config *config);
/* Finishes the work of a fork, if one has happened since the table was last used. */
void cache_ready(void);
void cache_set_limits(struct cache_limits limits);
void cache_read_stats(struct cache_stats *stats);

/* False if there are too many. */
bool cache_space_open(struct space *space);
/* Closes the space's idle entries and waits for those that others are closing. Held ones close with their
 * holders. */
void cache_space_drain(const struct space *space);
/* Frees the id and its hit counts. The space itself must stay valid if this returns false: entries remain. */
bool cache_space_close(const struct space *space);
uint64_t cache_space_hits(const struct space *space, uint32_t hit_class);

/* What lay nearest to a request that missed. */
enum near { NEAR_NOTHING, NEAR_NARROWER, NEAR_WIDER, NEAR_OTHER_RIGHTS, NEAR_OTHER_KEY, NEAR_IN_USE };

struct miss {
    enum near near;
    enum cause past; /* how the last entry at this address ended */
    bool repeated;   /* this address was asked for before */
    bool admitted;   /* false while entries keep dying unused */
};

/* Returns a leased entry, or else fills `miss`. */
struct entry *cache_lookup(const struct request *request, struct miss *miss);
/* Its first half, which finds nearly every hit. */
struct entry *cache_lookup_unlocked(struct holder *self, const struct request *request);
/* Records a request that is not looked up, and says whether its address was asked for before. */
bool cache_sighted(const struct request *request);

/*
 * A miss: cache_begin(), the real registration, then cache_commit() or cache_abort(). The entry spans
 * `range`, and its live neighbours too if that pays and stays within `merge_limit` bytes.
 */
enum begun { BEGUN, BEGUN_NO_ROOM, BEGUN_CHANGING };
enum begun cache_begin(const struct request *request, struct range range, size_t merge_limit,
                       struct entry **entry);
/* Closes what the pending entry will make redundant, once it has these rights. False if its memory has
 * changed since cache_begin(). */
bool cache_absorb(struct entry *entry, uint8_t rights);
/* The caller has set `handle` and `front`, and now holds a lease. False if the memory changed. */
bool cache_commit(struct entry *entry, const struct request *request, uint8_t rights);
void cache_abort(struct entry *entry);

/* Gives a lease back. Returns the back end's result if this closed the entry for real, else 0. */
int cache_release(struct entry *entry);
/* The leased entry is never served again, and closes with its last holder. */
void cache_condemn(struct entry *entry, enum cause cause);
/* Condemns the entry and takes a lease, if it still has this handle. If it is being closed, waits for that
 * instead. */
bool cache_seize(struct entry *entry, const void *handle);
/* The held entry with this handle that starts at `start`, or NULL. */
struct entry *cache_find_held(uintptr_t start, const void *handle);

/* Before a real registration with a chosen key: closes an idle or dead holder of that key. */
void cache_free_key(const void *domain, uint64_t key);
/*
 * After a provider ran out of resources: closes dead entries, then idle ones, up to `count` in all. False if
 * another attempt is futile. `closes_seen` starts as cache_closes() from before the first attempt.
 */
bool cache_shed(uint64_t count, uint32_t *closes_seen);
uint32_t cache_closes(void);
/* Closes every idle and dead entry; held ones close with their holders. */
void cache_flush(void);
void cache_flush_unkept(void);
/* Closes what is dead now, without waiting for the reaper to wake. */
void cache_reap(void);

/* Asks of each entry on `range`, under the lock, whether it is exempt from the limits and the timeout. */
void cache_rekeep(struct range range, bool (*keep)(struct range entry));

struct region_info {
    struct range range;
    uint32_t space_id;
    uint8_t rights;
    uint32_t holders;
    bool live, kept;
};

/* Steps through the table: `*cursor` starts at 0. False at the end. */
bool cache_next_region(uint32_t *cursor, struct region_info *info);

/* While held, the reaper stays out of providers. Waits a bounded time for it to leave, and takes no lock. */
void cache_hold_reaper(void);
void cache_resume_reaper(void);
/* From fork's child handler, for kernels that ignore MADV_WIPEONFORK. */
void cache_after_fork(void);
/* Whether this thread is inside the table or a back end's close, and so must not wait for either. */
bool cache_reentered(void);

#endif

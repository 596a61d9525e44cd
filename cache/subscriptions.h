/*
 * Entries that stand for the regions in somebody else's cache, such as a provider's. Such an entry holds no
 * registration. It is invalidated like any other, except that it may outlive a free (see enum watch). Its
 * close tells the other caches to drop its range.
 *
 * The other cache pins a range before it subscribes to it, so a subscription is accepted only if a valid
 * entry covered the range already. An entry that has no subscriber, and serves only that purpose, is a
 * sentinel. The other caches are not told apart. An entry therefore counts its subscribers, and while an
 * invalid one has any left its range is neither valid nor open to new ones.
 *
 * The caller holds one lock of its own around the subscription_ functions, and `notify` takes
 * that lock too. So they close nothing, although they take the table's lock. Program context.
 */
#ifndef CACHE_SUBSCRIPTIONS_H
#define CACHE_SUBSCRIPTIONS_H

#include "cache/types.h"

struct subscriber {
    /* Makes every other cache drop what overlaps the range. It is called with no lock held. */
    void (*notify)(struct range range);
    /* One of these caches has dropped a stale region, which it may not have unpinned. It takes no lock. */
    void (*dropped)(uint64_t cache_bits);
};

/* Call it once, after cache_start(). Returns false if there is no room. */
bool subscriptions_start(const struct subscriber *subscriber);
/* From now on no block that has such an entry is parked. It takes no lock. */
void subscriptions_forbid_parking(void);
/* For the reaper. Ends the entries on freed blocks that were not used again. Returns when to run next. */
uint64_t subscriptions_expire(uint64_t now_ns);

/* Whether this free would leave a valid entry as it is. It takes no lock. */
bool subscription_ignores_free(const struct entry *entry, struct range block);

/* What tells us that an entry's pages have gone. */
enum watch {
    WATCH_NONE,
    WATCH_HOOKS,  /* Each free under the entry ends it, since the allocator may give the pages back unseen. */
    WATCH_KERNEL, /* That would be seen, so the entry may outlive a free, as the other cache's regions do. */
};

/* Whether a valid entry covers the range. */
bool sentinel_covers(struct range range);
/* Makes a sentinel pending, or returns NULL. The caller then starts to watch its memory, if it can. */
struct entry *sentinel_begin(struct range range);
void sentinel_end(struct entry *sentinel, enum watch watch);

enum subscription_status {
    SUBSCRIPTION_ACCEPTED,
    SUBSCRIPTION_UNCOVERED, /* No valid entry covers the range, so it needs a sentinel. */
    SUBSCRIPTION_REFUSED,
};

/* `stamp` is a number that must be the same at each check, or the subscription ends. `cache_bit` is given
 * back to `dropped`. */
enum subscription_status subscription_add(struct range range, enum watch watch, uint64_t stamp,
                                          uint64_t cache_bit);
/* If this returns false, the cache that asked must drop its region. */
bool subscription_check(struct range range, uint64_t stamp);
/* A quicker check that takes no lock and ignores the stamp. If it returns false, ask the other. */
bool subscription_surely_holds(struct range range);

#endif

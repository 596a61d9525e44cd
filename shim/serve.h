/* One request from lookup to real registration, for every front end. Program context. */
#ifndef SHIM_SERVE_H
#define SHIM_SERVE_H

#include "shim/domain.h"

#define CACHEABLE BYPASS_COUNT /* no reason to bypass */

struct call;

struct front_end {
    /* Registers `range`, which is the caller's own unless the call may be widened. Sets `handle`; 0 or
     * -errno. */
    int (*perform)(struct call *call, struct range range);
    /* Makes the handle's close come to the entry. False if it cannot be cached after all. */
    bool (*prepare)(struct call *call, struct entry *entry);
    /* Undoes that, or is NULL. */
    void (*withdraw)(struct call *call, struct entry *entry);
    /* Closes a widened handle that will not be handed out. NULL where nothing is widened. */
    void (*discard)(struct call *call);
};

struct call {
    const struct front_end *front_end;
    struct domain *domain;
    struct request request; /* the front end gives range, key, tag and rights */
    bool for_cache;         /* perform() is making an entry */

    void *handle;        /* the result */
    struct entry *entry; /* leased, if the handle is the cache's */
    bool hit;
    uint64_t provider_ns;
};

/* `variant` may be NULL for an ordinary request. Returns 0 or -errno. */
int serve(struct call *call, const struct variant *variant);
/* Forwards a call that is not to be cached, and counts it. */
int serve_uncached(struct call *call, enum bypass_reason reason);

/* Above 0 while this thread is inside a provider on our behalf: calls that come back are that provider's own.
 */
extern HIDDEN __thread uint32_t provider_depth;

#endif

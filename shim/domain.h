/*
 * A domain as the cache sees it, whether libfabric's or a libibverbs protection domain: the rules for reuse,
 * and one lane for each set of attributes that must be equal. Program context.
 */
#ifndef SHIM_DOMAIN_H
#define SHIM_DOMAIN_H

#include "cache/cache.h"
#include "shim/counters.h"

enum { AUTH_KEY_BYTES = 64 };

/* Compared byte for byte, so it has no padding and is zeroed first. All zeroes for an ordinary request. */
struct variant {
    uint64_t access, flags; /* beyond the six rights */
    uint64_t cuda_device;   /* plus one */
    uint64_t auth_key_size;
    uint8_t auth_key[AUTH_KEY_BYTES];
};

struct lane {
    struct space space;
    struct domain *domain;
    struct variant variant;
    _Atomic(struct lane *) next;
};

struct reuse_rules {
    enum fit widest_fit;
    bool pins;
    bool program_keys;
    bool exclusive;        /* a region in use is never shared */
    bool exact_rights;     /* not even a local right may be to spare */
    uint8_t remote_rights; /* those that let a peer in */
    int (*close)(const struct space *space, struct entry *entry);
};

struct domain {
    struct lane lane; /* the ordinary one, and the head of the list */
    struct reuse_rules rules;
    const void *object; /* what the program calls it by */
    struct tally *tally;
    bool has_lanes;
    atomic_bool caching;
    atomic_bool own_cache;  /* the provider has one, which we go around */
    atomic_bool all_rights; /* and which gives every region every right */
};

/* `refusal` says why it is not to be cached, or is NULL. */
void domain_open(struct domain *domain, const char *provider, const char *name, const char *refusal);
/* Whether the provider's own cache is on, and whether that widens ranges and rights. */
void domain_set_own_cache(struct domain *domain, bool on, bool widens);
void domain_stop_caching(struct domain *domain, const char *why);
/* Before the provider's close. */
void domain_drain(struct domain *domain);
/* After it. False if the memory must stay, since the program still holds regions. */
bool domain_close(struct domain *domain);

/* NULL if there is no room for another. */
struct lane *domain_lane(struct domain *domain, const struct variant *variant);

/* Calls `visit` for each open lane, while none opens or closes. */
void domains_visit(void (*visit)(const struct lane *lane, void *context), void (*then)(void *context),
                   void *context);
void domains_forked(void);

/* Fills in how a request with these rights may be served. */
static inline void domain_shape(const struct lane *lane, struct request *request)
{
    const struct reuse_rules *rules = &lane->domain->rules;
    const uint8_t private = peek(lane->space.private_rights);
    const bool exact = rules->program_keys || (request->rights & private);

    request->space = &lane->space;
    request->fit = exact ? FIT_EXACT : rules->widest_fit;
    /* To a provider, no rights at all may mean its defaults, or an error. */
    request->spare_rights =
        exact || rules->exact_rights || !request->rights ? 0 : RIGHTS_ALL & (uint8_t) ~private;
}

static inline const struct lane *lane_of(const struct space *space)
{
    return (const struct lane *)space;
}

#endif

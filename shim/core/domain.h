/*
 * A domain as the cache sees it, whether it is libfabric's or a libibverbs protection domain. It has rules
 * for reuse, and one partition of the table for each set of attributes that it has been asked for.
 *
 * `partitions_lock` guards the lists of partitions, and is taken before the table's lock. Program context.
 */
#ifndef SHIM_CORE_DOMAIN_H
#define SHIM_CORE_DOMAIN_H

#include "cache/cache.h"
#include "shim/core/memory.h"

enum { AUTH_KEY_BYTES = 64 };

/*
 * The attributes that two requests must share to use one registration. They are all zero for an ordinary
 * request. The structure is compared byte for byte, so it has no padding.
 */
struct mr_attrs {
    uint64_t access; /* Only the bits beyond the six rights. */
    uint64_t flags;
    enum memory_type memory_type;
    uint32_t device;
    uint32_t auth_key_size;
    /* 1 if the program asked, where the ordinary partition is for a layer's own requests. */
    uint32_t through_layer;
    uint8_t auth_key[AUTH_KEY_BYTES];
};

struct domain_partition {
    struct partition partition;
    struct domain *domain;
    const struct memory_kind *memory;
    struct mr_attrs mr_attrs;
    _Atomic(struct domain_partition *) next;
};

struct reuse_rules {
    enum fit widest_fit;
    bool pins;
    bool program_keys;
    bool exclusive;         /* A region that is held is never shared. */
    bool exact_rights;      /* An entry may not have even a local right to spare. */
    uint8_t remote_rights;  /* The rights that let a peer in. */
    bool layer_above;       /* Ordinary requests are a layer's own, whose keys the program never sees. */
    bool goes_around_cache; /* While it is cached, the provider's own cache is not used. */
    bool host_memory_only;
    enum closer closer;
    int (*close)(const struct partition *partition, struct entry *entry);
};

struct call;

/* The way that a domain's requests take. shim/core/path.h chooses it. */
struct path {
    /* `mr_attrs` may be NULL for an ordinary request. `reason` is CACHEABLE, or says why to bypass. */
    int (*serve)(struct call *call, const struct mr_attrs *mr_attrs, enum bypass_reason reason);
    bool imaginary; /* Its entries stand for no registration, so they pin nothing and need no close. */
};

/* The front end fills in the first five fields, and then calls domain_open(). */
struct domain {
    const struct path *path;
    struct reuse_rules rules;
    const void *object;          /* The pointer by which the program knows it, or NULL. */
    bool guarded;                /* The provider's own cache is in use, and we are its memory monitor. */
    const char *why_not_guarded; /* It is NULL unless that cache is in use without us. */

    struct domain_partition ordinary; /* For requests with no special attributes. It heads the list. */
    struct tally *tally;
    bool has_partitions;
    bool under_layer; /* The program registers through a layer such as rxm. */
    atomic_bool caching;
    atomic_bool keeps_remote_keys; /* Without this, each close of a region with remote rights is real. */
    atomic_bool own_cache;         /* The provider has a cache of its own, which we go around. */
    atomic_bool all_rights;        /* That cache gives every region every right. */
};

/* Whether any domain that pins has ever been cached. */
extern HIDDEN atomic_bool domains_keep_pins;
/* Whether any domain has ever been guarded. */
extern HIDDEN atomic_bool domains_are_guarded;
/* Whether any domain has ever had a cache of the provider's own. */
extern HIDDEN atomic_bool domains_have_own_cache;

/* `refusal` says why the domain is not to be cached, or is NULL. */
void domain_open(struct domain *domain, const char *provider, const char *name, const char *refusal);
/* Records whether the provider's own cache is on, and whether it widens ranges and rights. */
void domain_set_own_cache(struct domain *domain, bool on, bool widens);
void domain_stop_caching(struct domain *domain, const char *why);
/* Call this before the provider's close. */
void domain_drain(struct domain *domain);
/*
 * Call this after it. Returns false if the program still holds regions, and then the domain must not be
 * freed.
 */
bool domain_close(struct domain *domain);

/* Finds or adds the partition for these attributes. Returns NULL if there is no room for another. */
struct domain_partition *domain_partition_for(struct domain *domain, const struct mr_attrs *mr_attrs);

/* Calls `visit` for each open partition and then `finish`, while no partition opens or closes. */
void domains_visit(void (*visit)(const struct domain_partition *partition, void *context),
                   void (*finish)(void *context), void *context);

/* Whether fimrc takes the place of the provider's own cache. The first registration may yet say otherwise. */
static inline bool domain_stands_in(const struct domain *domain)
{
    return domain->own_cache && domain->rules.goes_around_cache;
}

/* Whether the program, and not only a layer such as rxm, is given the keys of this partition's regions. */
static inline bool partition_shows_keys(const struct domain_partition *partition)
{
    return !partition->domain->rules.layer_above || partition->mr_attrs.through_layer;
}

/* Fills in which entries may serve a request, whose rights must be set. */
static inline void domain_shape_request(const struct domain_partition *partition, struct request *request)
{
    const struct reuse_rules *rules = &partition->domain->rules;
    const uint8_t private_rights = load_relaxed(partition->partition.private_rights);

    request->partition = &partition->partition;
    request->fit = FIT_EXACT;
    request->spare_rights = 0;
    if (rules->program_keys || (request->rights & private_rights))
        return;
    request->fit = rules->widest_fit;
    /* To a provider, no rights at all may mean its defaults, or an error. Its own cache does not care. */
    if (!rules->exact_rights && (request->rights || load_relaxed(partition->domain->all_rights)))
        request->spare_rights = RIGHTS_ALL & (uint8_t)~private_rights;
}

#endif

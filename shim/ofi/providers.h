/*
 * What fimrc knows of each libfabric provider, release by release, as one table. This module owns no state
 * and takes no lock. Program context.
 */
#ifndef SHIM_OFI_PROVIDERS_H
#define SHIM_OFI_PROVIDERS_H

#include "cache/types.h"

#include <rdma/fabric.h>

enum key_chooser {
    KEYS_BY_MR_MODE, /* The domain's mr_mode says who chooses. */
    KEYS_PROVIDER,   /* The provider chooses, and takes virtual addresses, whatever mr_mode says. */
};

/* The cache that the provider has of its own. */
enum own_cache {
    OWN_CACHE_NONE,
    OWN_CACHE_BYPASSED, /* It serves the program's calls, with slices and every right. We go around it. */
    OWN_CACHE_SERVES,   /* It serves the program's calls, and we cannot go around it. */
    OWN_CACHE_INTERNAL, /* It serves only the provider's own registrations, which never come to us. */
};

/* What the provider does with libfabric's memory monitor. */
enum monitor_use {
    MONITOR_UNUSED,
    MONITOR_ASKED,  /* Its cache asks the monitor at every hit, and accepts a refusal. */
    MONITOR_UNSAFE, /* Its cache does neither, so it must be told of each change at once. */
};

struct provider_rule {
    const char *name;
    uint32_t from_release; /* As FI_VERSION() gives it. */
    uint32_t conditions;   /* The row applies to a domain that meets all of these. */

    const char *refusal; /* Why such a domain passes through, or NULL. */
    enum key_chooser keys;
    enum closer closer;
    enum own_cache own_cache;
    enum monitor_use monitor;
    bool pins;
    bool layered;          /* It registers on a core domain, which is cached in its place. */
    bool lends_to_peers;   /* Its protocols let a peer read a buffer that is only sent or written from. */
    bool host_memory_only; /* A region over freed device memory could collide with one that we never see. */
    bool atomics_unsafe;   /* An endpoint with FI_ATOMIC uses the table of regions without a lock. */
    bool frees_key_first;  /* A registration during a close can get the key that is being closed, and fail. */
    bool gains_hmem;       /* A domain may come to heed `iface` after it has been opened without FI_HMEM. */
    bool hides_cache;      /* Its cache may be on although the environment says otherwise. */
};

/* `name` may be a stack such as "verbs;ofi_rxm", of which the last counts. */
const char *provider_top_name(const char *name);
/* Returns the rule for a domain that is opened with `info` on this release of libfabric. */
const struct provider_rule *provider_rule(const char *name, uint32_t release, const struct fi_info *info);
/* Returns why such a domain must pass through, by its rule or by its attributes, or NULL. */
const char *provider_refusal(const struct provider_rule *rule, const struct fi_info *info);
bool provider_chooses_keys(const struct provider_rule *rule, const struct fi_info *info);
bool provider_takes_addresses(const struct provider_rule *rule, const struct fi_info *info);

/* How many regions libfabric's own cache keeps for each domain. */
uint64_t provider_cache_regions(void);
/* Whether this holds for each provider whose cache we could guard. */
bool provider_all_guardable(bool (*holds)(const char *name));

static inline bool provider_serves_from_cache(const struct provider_rule *rule)
{
    return rule->own_cache == OWN_CACHE_BYPASSED || rule->own_cache == OWN_CACHE_SERVES;
}

/* Says who may close a region of such a domain, given its threading level. */
enum closer provider_closer(const struct provider_rule *rule, const struct fi_info *info);

#endif

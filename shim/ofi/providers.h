/* What fimrc does on each libfabric provider, as one table. It takes no lock. Program context. */
#ifndef SHIM_OFI_PROVIDERS_H
#define SHIM_OFI_PROVIDERS_H

#include <rdma/fabric.h>
#include <stdbool.h>
#include <stdint.h>

enum own_cache {
    OWN_CACHE_NONE,
    OWN_CACHE_WIDENS,  /* verbs: serves slices and grants every right */
    OWN_CACHE_OLD_EFA, /* up to libfabric 2.1, and only without FI_MR_LOCAL */
};

struct provider_rule {
    const char *name;
    const char *refusal; /* why its domains pass through, or NULL */
    bool layered;        /* registers on a core domain, which is cached in its place */
    bool pins;
    bool closes_anywhere; /* another thread may close a region whatever the threading level */
    bool lends_to_peers;  /* its protocols let a peer read a buffer that is only sent or written from */
    bool atomics_unsafe;  /* its RDM atomics use regions without a lock */
    enum own_cache own_cache;
};

/* `name` may be a stack such as "verbs;ofi_rxm", of which the last counts. */
const struct provider_rule *provider_rule(const char *name);
const char *provider_top_name(const char *name);
/* Why a domain opened with this description must pass through, or NULL. */
const char *provider_refusal(const struct provider_rule *rule, const struct fi_info *info);
/* Whether the provider caches the program's registrations itself, as far as the environment shows. */
bool provider_caches(const struct provider_rule *rule, const struct fi_info *info,
                     uint32_t libfabric_version);

#endif

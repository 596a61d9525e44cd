/*
 * Wraps a libfabric domain, so that its registrations and its close come to fimrc. The wrapper lives until
 * that close. This module takes no lock of its own. Program context.
 */
#ifndef SHIM_OFI_DOMAIN_H
#define SHIM_OFI_DOMAIN_H

#include "shim/core/domain.h"
#include "shim/ofi/providers.h"

#include <rdma/fi_domain.h>

/* What lies between a domain and the program. */
enum layer_above {
    NO_LAYER,
    SEEN_LAYER,   /* A provider such as rxm, whose own domain fimrc has seen opened. */
    UNSEEN_LAYER, /* A provider that the program reached around fimrc. */
};

struct domain_facts {
    const char *provider;
    const struct provider_rule *rule;
    void *library; /* A handle on this copy of libfabric, or NULL. */
    uint32_t libfabric_version, api_version;
    enum layer_above layer;
    bool maps_keys; /* The layer refuses two open regions with one key. */
};

/* Returns the domain's record, or NULL if it has been left unwrapped. */
struct domain *domain_wrap(struct fid_domain *domain, const struct fi_info *info,
                           const struct domain_facts *facts);

#endif

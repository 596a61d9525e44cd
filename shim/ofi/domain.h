/*
 * Wraps a libfabric domain, so that its registrations and its close come to fimrc. The wrapper lives until
 * that close. This module takes no lock of its own. Program context.
 */
#ifndef SHIM_OFI_DOMAIN_H
#define SHIM_OFI_DOMAIN_H

#include "shim/ofi/providers.h"

#include <rdma/fi_domain.h>

/* What is known of the fabric on which a domain was opened. */
struct fabric_facts {
    const struct provider_rule *rule;
    char provider[32];
    uint32_t libfabric_version;
    uint32_t api_version;
};

/*
 * `maps_keys` says that a layer above refuses two open regions with one key. A failure leaves it unwrapped.
 */
void domain_wrap(struct fid_domain *domain, const struct fi_info *info, const struct fabric_facts *fabric,
                 bool maps_keys);

#endif

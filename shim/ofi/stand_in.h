/*
 * In the place of verbs' own cache every entry has every right, and serves both the program and a layer such
 * as rxm. These functions tell their requests apart, so hits there have a path of their own. They take
 * no lock. Program context.
 */
#ifndef SHIM_OFI_STAND_IN_H
#define SHIM_OFI_STAND_IN_H

#include "shim/ofi/trouble.h"

/* No entry has this kind. Either value of `base_kind` is safe for a hit to read. */
enum { NO_KIND = UINT16_MAX + 1 };

static inline void stand_in_begin(struct fabric_domain *wrapper)
{
    __atomic_store_n(&wrapper->base_kind, NO_KIND, __ATOMIC_SEQ_CST);
}

static inline bool is_layers_own_request(const struct domain *domain)
{
    return domain->under_layer && !program_is_registering;
}

/* Whether an entry with every right may serve any request. */
static inline bool stand_in_covers(const struct domain *domain)
{
    return load_relaxed(domain->all_rights) && !load_relaxed(domain->ordinary.partition.private_rights);
}

/* A layer files only the program's regions by their keys, so its own may share one that the program holds. */
static inline bool stand_in_always_shares(const struct domain *domain)
{
    return stand_in_covers(domain) && is_layers_own_request(domain);
}

static inline bool shows_key_to_program(const struct domain *domain, uint32_t rights)
{
    return (rights & RIGHTS_REMOTE) && !is_layers_own_request(domain);
}

#endif

/*
 * What fimrc keeps for each libfabric domain that it wraps. The providers' tables of functions are shared, so
 * they are copied here and never written to. This is plain data, with no lock.
 */
#ifndef SHIM_OFI_WRAPPER_H
#define SHIM_OFI_WRAPPER_H

#include "shim/core/domain.h"
#include "shim/ofi/unpin.h"

#include <rdma/fi_domain.h>
#include <string.h>

/* A copy of a provider's table, with room for the members that a later libfabric may add. */
#define ROOMY(type)                                                                                          \
    union {                                                                                                  \
        type table;                                                                                          \
        void *room[16];                                                                                      \
    }

/* Copies no more than the provider's table says it has. */
#define COPY_TABLE(roomy, source)                                                                            \
    do {                                                                                                     \
        memcpy(&(roomy), source, min_u64((source)->size, sizeof(roomy)));                                    \
        (roomy).table.size = min_u64((source)->size, sizeof(roomy));                                         \
    } while (0)

/* Replaces a function in such a copy, unless the provider has none there. */
#define REPLACE(member, function) ((member) = (member) ? (function) : NULL)

/* libfabric's six access bits are those of enum rights, shifted by this much. */
enum { ACCESS_SHIFT = 8 };
#define PLAIN_ACCESS ((uint64_t)RIGHTS_ALL << ACCESS_SHIFT)

/* What shim/ofi/guard.h keeps for a guarded domain. */
struct guard {
    _Atomic uint64_t first_key_access; /* The remote rights, until the program has asked for one. */
    bool layered;                      /* The program registers through a layer such as rxm. */
    struct passes *passes;
    struct range provider_code;
    struct unpin_target unpin;
};

struct fabric_domain {
    struct domain domain;
    uint64_t key_mask;              /* All ones if the program chooses the keys, and otherwise 0. */
    _Atomic uintptr_t context_mask; /* 0 if the provider forgets a region's context, or all ones. */
    uint32_t base_kind;             /* kind_of() the ordinary partition with no rights, or NO_KIND. */
    uint32_t api_version;
    uint64_t smallest_size; /* FIMRC_MIN_SIZE, but at least 1. */
    bool has_hmem;
    bool inline_hits;              /* Its calls go through shim/ofi/hit.h first. */
    bool wraps_uncached;           /* See `region_ops`. */
    bool skips_own_cache;          /* Host memory is registered around the provider's own cache. */
    atomic_bool cache_unconfirmed; /* Only the environment has said whether that cache is on. */

    ROOMY(struct fi_ops_mr) mr_ops;
    struct fi_ops_mr *provider_mr_ops;
    ROOMY(struct fi_ops) fid_ops;
    struct fi_ops *provider_fid_ops;
    /* For uncached regions, where only the program's closes can close the invalid entries. */
    ROOMY(struct fi_ops) region_ops;
    _Atomic(struct fi_ops *) provider_region_ops;
    atomic_bool region_ops_ready;
    struct guard guard;
};

ALWAYS_INLINE struct fabric_domain *wrapper_of(const struct fid *fid)
{
    return CONTAINER_OF(((const struct fid_domain *)fid)->mr, struct fabric_domain, mr_ops);
}

/* The context that the provider would leave in a region that was registered with `context`. */
ALWAYS_INLINE void *kept_context(const struct fabric_domain *wrapper, const void *context)
{
    return (void *)((uintptr_t)context & load_relaxed(wrapper->context_mask));
}

/* Gives the program a region that was a hit. */
ALWAYS_INLINE void hand_over(struct fid_mr *mr, void *context, struct fid_mr **result)
{
    /* The test comes first so that threads which share a region only read its cache line. */
    if (unlikely(mr->fid.context != context))
        mr->fid.context = context;
    *result = mr;
}

#endif

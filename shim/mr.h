/* A wrapped libfabric domain, and its registration calls. Program context. */
#ifndef SHIM_MR_H
#define SHIM_MR_H

#include "shim/domain.h"

#include <rdma/fi_domain.h>
#include <string.h>

/* Our copy of a provider's table, with room for the members that a later libfabric may add. */
#define ROOMY(type)                                                                                          \
    union {                                                                                                  \
        type table;                                                                                          \
        void *room[16];                                                                                      \
    }

/* Copies no more than the provider's table says it has. */
#define COPY_TABLE(roomy, source)                                                                            \
    do {                                                                                                     \
        memcpy(&(roomy), source, smaller((source)->size, sizeof(roomy)));                                    \
        (roomy).table.size = smaller((source)->size, sizeof(roomy));                                         \
    } while (0)

#define CONTAINER_OF(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))

struct fabric_domain {
    struct domain domain;
    uint64_t key_mask;          /* all ones if the program chooses keys */
    _Atomic uintptr_t tag_mask; /* 0 if the provider forgets a region's context */
    uint32_t base_kind;
    uint32_t api_version;
    bool has_hmem;
    bool takes_nocache;
    atomic_bool cache_unconfirmed; /* only the environment has said whether verbs' own cache is on */

    ROOMY(struct fi_ops_mr) mr_ops;
    struct fi_ops_mr *provider_mr_ops;
    ROOMY(struct fi_ops) fid_ops;
    struct fi_ops *provider_fid_ops;
};

/* Points the domain's registration calls at us. */
void mr_install(struct fabric_domain *wrapper, struct fid_domain *domain);

/* region.c: the regions that are handed out, which are the provider's own with our table in `fid.ops`. */
bool region_wrap(struct fid_mr *mr, struct entry *entry);
void region_unwrap(struct fid_mr *mr, const struct entry *entry);
/* A provider with a cache that we do not know of may return a region that is ours already. Makes it a lease.
 */
bool region_claim_if_ours(struct fid_mr *mr);
int region_close_for_real(const struct space *space, struct entry *entry);
/* When observing: makes the region's close known. */
void region_observe(struct fid_mr *mr);

#endif

/*
 * A provider's cache unpins the regions that it has dropped only when it is next asked for one. So the reaper
 * asks: it registers one page of ours on each listed domain that may have dropped one, and closes it again.
 * Where that goes through the cache the page stays there, and only the first registration is real.
 *
 * `unpin_lock` guards the list, and the reaper holds it across those calls. A forked child's list is empty.
 * Program context, unless a function says otherwise.
 */
#ifndef SHIM_OFI_UNPIN_H
#define SHIM_OFI_UNPIN_H

#include <rdma/fi_domain.h>
#include <stdbool.h>

struct unpin_target {
    struct fid_domain *domain;
    const struct fi_ops_mr *provider_ops;
    uint64_t cache_bit; /* See shim/ofi/provider_miss.h. The first round finds it out. */
    struct unpin_target *next;
};

/* Call it once, before the rest. Returns false if there is no memory. */
bool unpin_start(void);
/* The domain must let another thread register and close. */
void unpin_add(struct unpin_target *target);
/* Waits for the reaper to leave the domain. The target need not be on the list. */
void unpin_remove(struct unpin_target *target);
/* For the reaper. Returns when to run it next. */
uint64_t unpin_chores(uint64_t now_ns);

/* These two take no lock. */
void unpin_soon(uint64_t cache_bits);
/* Whether this is the address that the reaper registers. */
bool unpin_owns(const void *address);

#endif

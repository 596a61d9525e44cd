/*
 * An endpoint, a queue or a counter whose tables of functions fimrc has replaced with copies, to see its
 * trouble. The record lives until the object's close. This module takes no lock. Program context.
 */
#ifndef SHIM_OFI_WATCHED_H
#define SHIM_OFI_WATCHED_H

#include "shim/ofi/wrapper.h"

#include <rdma/fi_endpoint.h>

/* What the objects of one domain share. */
struct trouble_scope {
    /* The domain whose keys are revoked, or NULL for all. Under rxm it is the core one. */
    struct domain *cached;
    /* The provider's code. What it does with these objects for itself is no trouble. */
    struct range provider;
    bool atomics_unsafe;
};

struct watched {
    struct fid *object; /* An alias of an endpoint may share the record, but does not own it. */
    struct trouble_scope scope;

    ROOMY(struct fi_ops) fid_ops;
    struct fi_ops *provider_fid_ops;
    union {
        ROOMY(struct fi_ops_ep) ep;
        ROOMY(struct fi_ops_cq) cq;
        ROOMY(struct fi_ops_eq) eq;
        ROOMY(struct fi_ops_cntr) cntr;
    } ops;
    void *provider_ops;

    struct fid_cq *bound_cqs[2];  /* An endpoint's, for transmit and for receive. */
    _Atomic uint64_t errors_seen; /* A counter's. */
};

static inline struct watched *watched_of(const struct fid *fid)
{
    return CONTAINER_OF(fid->ops, struct watched, fid_ops);
}

static inline bool scope_called_by_program(const struct trouble_scope *scope, const void *caller)
{
    return (uintptr_t)caller < scope->provider.start || (uintptr_t)caller >= scope->provider.end;
}

/* Replaces the object's `fid.ops`. Without the memory for that, it stops the caching and returns NULL. */
struct watched *watched_create(struct fid *object, const struct trouble_scope *scope);
/* Forwards the object's close, and frees the record if that succeeds. */
int watched_close(struct fid *object);
/* Revokes the scope's keys, unless `caller` is the provider. */
void watched_report(const struct watched *watched, enum cause cause, const void *caller);

#endif

#include "shim/ofi/trouble.h"

#include "shim/core/libraries.h"
#include "shim/ofi/endpoints.h"
#include "shim/ofi/queues.h"

#include <stdlib.h>

__thread bool program_is_registering;

struct watched_domain {
    struct trouble_scope scope;
    ROOMY(struct fi_ops_domain) ops;
    struct fi_ops_domain *provider_ops;
    ROOMY(struct fi_ops_mr) mr_ops;
    struct fi_ops_mr *provider_mr_ops;
    struct fi_ops *inner_fid_ops; /* These are fimrc's too, unless the domain is layered. */
    ROOMY(struct fi_ops) fid_ops;
};

static struct watched_domain *watch_of(const struct fid_domain *domain)
{
    return CONTAINER_OF(domain->ops, struct watched_domain, ops);
}

/* tcp opens endpoints of its own through the program's domain, and closes them with its locks held. */
#define OPENED_BY_PROGRAM(watch, result) ((result) == 0 && scope_called_by_program(&(watch)->scope, CALLER))

/* An endpoint may ask for more than its domain was opened with. */
static void check_capabilities(const struct watched_domain *watch, const struct fi_info *info)
{
    if (!watch->scope.atomics_unsafe || !info || !(info->caps & FI_ATOMIC))
        return;
    domain_stop_caching(watch->scope.cached, "an endpoint has added FI_ATOMIC, which the domain lacked");
    unpin_remove(&CONTAINER_OF(watch->scope.cached, struct fabric_domain, domain)->guard.unpin);
}

static int open_endpoint(struct fid_domain *domain, struct fi_info *info, struct fid_ep **ep, void *context)
{
    const struct watched_domain *watch = watch_of(domain);

    check_capabilities(watch, info);
    const int result = watch->provider_ops->endpoint(domain, info, ep, context);
    if (OPENED_BY_PROGRAM(watch, result))
        watch_endpoint(*ep, &watch->scope);
    return result;
}

static int open_endpoint2(struct fid_domain *domain, struct fi_info *info, struct fid_ep **ep, uint64_t flags,
                          void *context)
{
    const struct watched_domain *watch = watch_of(domain);

    check_capabilities(watch, info);
    const int result = watch->provider_ops->endpoint2(domain, info, ep, flags, context);
    if (OPENED_BY_PROGRAM(watch, result))
        watch_endpoint(*ep, &watch->scope);
    return result;
}

static int open_scalable_ep(struct fid_domain *domain, struct fi_info *info, struct fid_ep **ep,
                            void *context)
{
    const struct watched_domain *watch = watch_of(domain);
    const int result = watch->provider_ops->scalable_ep(domain, info, ep, context);

    if (OPENED_BY_PROGRAM(watch, result))
        watch_endpoint(*ep, &watch->scope);
    return result;
}

static int open_shared_tx(struct fid_domain *domain, struct fi_tx_attr *attr, struct fid_stx **stx,
                          void *context)
{
    const struct watched_domain *watch = watch_of(domain);
    const int result = watch->provider_ops->stx_ctx(domain, attr, stx, context);

    if (OPENED_BY_PROGRAM(watch, result))
        watch_endpoint((struct fid_ep *)*stx, &watch->scope);
    return result;
}

static int open_shared_rx(struct fid_domain *domain, struct fi_rx_attr *attr, struct fid_ep **srx,
                          void *context)
{
    const struct watched_domain *watch = watch_of(domain);
    const int result = watch->provider_ops->srx_ctx(domain, attr, srx, context);

    if (OPENED_BY_PROGRAM(watch, result))
        watch_endpoint(*srx, &watch->scope);
    return result;
}

static int open_cq(struct fid_domain *domain, struct fi_cq_attr *attr, struct fid_cq **cq, void *context)
{
    const struct watched_domain *watch = watch_of(domain);
    const int result = watch->provider_ops->cq_open(domain, attr, cq, context);

    if (OPENED_BY_PROGRAM(watch, result))
        watch_cq(*cq, &watch->scope);
    return result;
}

static int open_cntr(struct fid_domain *domain, struct fi_cntr_attr *attr, struct fid_cntr **cntr,
                     void *context)
{
    const struct watched_domain *watch = watch_of(domain);
    const int result = watch->provider_ops->cntr_open(domain, attr, cntr, context);

    if (OPENED_BY_PROGRAM(watch, result))
        watch_cntr(*cntr, &watch->scope);
    return result;
}

/* Forwards a registration of the program's to the layer, with `program_is_registering` set. */
#define FORWARD_MARKED(fid, function, ...)                                                                   \
    const bool was_registering = program_is_registering;                                                     \
    program_is_registering = true;                                                                           \
    const int result = watch_of((struct fid_domain *)(fid))->provider_mr_ops->function(fid, __VA_ARGS__);    \
    program_is_registering = was_registering;                                                                \
    return result

static int layer_reg(struct fid *fid, const void *buffer, size_t length, uint64_t access, uint64_t offset,
                     uint64_t key, uint64_t flags, struct fid_mr **mr, void *context)
{
    FORWARD_MARKED(fid, reg, buffer, length, access, offset, key, flags, mr, context);
}

static int layer_regv(struct fid *fid, const struct iovec *iov, size_t count, uint64_t access,
                      uint64_t offset, uint64_t key, uint64_t flags, struct fid_mr **mr, void *context)
{
    FORWARD_MARKED(fid, regv, iov, count, access, offset, key, flags, mr, context);
}

static int layer_regattr(struct fid *fid, const struct fi_mr_attr *attr, uint64_t flags, struct fid_mr **mr)
{
    FORWARD_MARKED(fid, regattr, attr, flags, mr);
}

static void mark_registrations(struct watched_domain *watch, struct fid_domain *domain)
{
    struct fi_ops_mr *ops = &watch->mr_ops.table;

    watch->provider_mr_ops = domain->mr;
    COPY_TABLE(watch->mr_ops, domain->mr);
    REPLACE(ops->reg, layer_reg);
    REPLACE(ops->regv, layer_regv);
    REPLACE(ops->regattr, layer_regattr);
    domain->mr = ops;
}

static int close_domain(struct fid *fid)
{
    struct watched_domain *watch = watch_of((struct fid_domain *)fid);
    const int result = watch->inner_fid_ops->close(fid);

    if (result == 0)
        free(watch);
    return result;
}

static void replace_tables(struct watched_domain *watch, struct fid_domain *domain)
{
    struct fi_ops_domain *ops = &watch->ops.table;

    watch->provider_ops = domain->ops;
    COPY_TABLE(watch->ops, domain->ops);
    REPLACE(ops->endpoint, open_endpoint);
    REPLACE(ops->endpoint2, open_endpoint2);
    REPLACE(ops->scalable_ep, open_scalable_ep);
    REPLACE(ops->stx_ctx, open_shared_tx);
    REPLACE(ops->srx_ctx, open_shared_rx);
    REPLACE(ops->cq_open, open_cq);
    REPLACE(ops->cntr_open, open_cntr);
    domain->ops = ops;

    watch->inner_fid_ops = domain->fid.ops;
    COPY_TABLE(watch->fid_ops, domain->fid.ops);
    watch->fid_ops.table.close = close_domain;
    domain->fid.ops = &watch->fid_ops.table;
}

void trouble_watch_domain(struct fid_domain *domain, struct domain *cached, bool atomics_unsafe, bool layered,
                          const void *caller)
{
    const struct trouble_scope scope = {cached, library_extent(domain->ops), atomics_unsafe};

    /* Where the provider is linked into the program, the calls of the one cannot be told from the other's. */
    if (!scope_called_by_program(&scope, caller) || domain->fid.ops->close == close_domain)
        return;

    struct watched_domain *watch = calloc(1, sizeof *watch);
    if (!watch)
        return;
    watch->scope = scope;
    replace_tables(watch, domain);
    if (layered)
        mark_registrations(watch, domain);
    cached->under_layer = layered;
    cached->keeps_remote_keys = true;
}

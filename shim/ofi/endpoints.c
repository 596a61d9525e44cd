#include "shim/ofi/endpoints.h"

#include "shim/ofi/queues.h"

/* The keys die first, whatever the provider makes of the cancel. */
static ssize_t cancel(struct fid *fid, void *context)
{
    const struct watched *watched = watched_of(fid);
    const struct fi_ops_ep *provider = watched->provider_ops;

    watched_report(watched, CAUSE_CANCELLED, CALLER);
    return provider->cancel(fid, context);
}

static int close_endpoint(struct fid *fid)
{
    watched_report(watched_of(fid), CAUSE_ENDPOINT_CLOSED, CALLER);
    return watched_close(fid);
}

static int open_tx_context(struct fid_ep *ep, int index, struct fi_tx_attr *attr, struct fid_ep **tx,
                           void *context)
{
    const struct watched *watched = watched_of(&ep->fid);
    const struct fi_ops_ep *provider = watched->provider_ops;
    const int result = provider->tx_ctx(ep, index, attr, tx, context);

    if (result == 0)
        watch_endpoint(*tx, &watched->scope);
    return result;
}

static int open_rx_context(struct fid_ep *ep, int index, struct fi_rx_attr *attr, struct fid_ep **rx,
                           void *context)
{
    const struct watched *watched = watched_of(&ep->fid);
    const struct fi_ops_ep *provider = watched->provider_ops;
    const int result = provider->rx_ctx(ep, index, attr, rx, context);

    if (result == 0)
        watch_endpoint(*rx, &watched->scope);
    return result;
}

/* efa-direct replaces the tables of an endpoint's queues when that endpoint has a counter. */
static void keep_queues_watched(const struct watched *watched)
{
    for (size_t i = 0; i < COUNT_OF(watched->bound_cqs); i++)
        if (watched->bound_cqs[i])
            watch_cq_again(watched->bound_cqs[i]);
}

static int bind_endpoint(struct fid *fid, struct fid *other, uint64_t flags)
{
    struct watched *watched = watched_of(fid);
    const int result = watched->provider_fid_ops->bind(fid, other, flags);

    if (result == 0 && other->fclass == FI_CLASS_CQ) {
        if (flags & FI_TRANSMIT)
            watched->bound_cqs[0] = (struct fid_cq *)other;
        if (flags & FI_RECV)
            watched->bound_cqs[1] = (struct fid_cq *)other;
    }
    keep_queues_watched(watched);
    return result;
}

static int control_endpoint(struct fid *fid, int command, void *argument)
{
    const struct watched *watched = watched_of(fid);
    const int result = watched->provider_fid_ops->control(fid, command, argument);

    if (command == FI_ENABLE)
        keep_queues_watched(watched);
    if (command == FI_ALIAS && result == 0)
        watch_endpoint((struct fid_ep *)*((struct fi_alias *)argument)->fid, &watched->scope);
    return result;
}

void watch_endpoint(struct fid_ep *ep, const struct trouble_scope *scope)
{
    /* An alias may be a copy of its endpoint, and a shared context may be one object for all who open it. */
    if (ep->fid.ops->close == close_endpoint)
        return;

    struct watched *watched = watched_create(&ep->fid, scope);
    if (!watched)
        return;
    watched->fid_ops.table.close = close_endpoint;
    REPLACE(watched->fid_ops.table.bind, bind_endpoint);
    REPLACE(watched->fid_ops.table.control, control_endpoint);
    if (!ep->ops)
        return;

    struct fi_ops_ep *ops = &watched->ops.ep.table;
    watched->provider_ops = ep->ops;
    COPY_TABLE(watched->ops.ep, ep->ops);
    REPLACE(ops->cancel, cancel);
    REPLACE(ops->tx_ctx, open_tx_context);
    REPLACE(ops->rx_ctx, open_rx_context);
    ep->ops = ops;
}

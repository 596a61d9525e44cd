#include "shim/ofi/queues.h"

#include <rdma/fi_errno.h>

/* These end a probe that finds nothing, a message from an unknown peer, and one too long for its buffer. */
static bool is_routine(int error)
{
    return error == FI_ENOMSG || error == FI_EADDRNOTAVAIL || error == FI_ETRUNC;
}

static ssize_t read_cq_error(struct fid_cq *cq, struct fi_cq_err_entry *entry, uint64_t flags)
{
    const struct watched *watched = watched_of(&cq->fid);
    const struct fi_ops_cq *provider = watched->provider_ops;
    const ssize_t result = provider->readerr(cq, entry, flags);

    /* Some providers give an error as a negative number. */
    if (result > 0 && !is_routine(entry->err) && !is_routine(-entry->err))
        watched_report(watched, CAUSE_FAILED, CALLER);
    return result;
}

static void replace_cq_table(struct watched *watched, struct fid_cq *cq)
{
    __typeof__(watched->ops.cq) copy = {0};

    /* Other threads may be calling through the old copy, so no word of it may pass through a wrong value. */
    COPY_TABLE(copy, cq->ops);
    copy.table.readerr = read_cq_error;
    watched->provider_ops = cq->ops;
    for (size_t i = 0; i < COUNT_OF(copy.room); i++)
        watched->ops.cq.room[i] = copy.room[i];
    cq->ops = &watched->ops.cq.table;
}

void watch_cq(struct fid_cq *cq, const struct trouble_scope *scope)
{
    struct watched *watched = watched_create(&cq->fid, scope);

    if (watched)
        replace_cq_table(watched, cq);
}

void watch_cq_again(struct fid_cq *cq)
{
    if (cq->fid.ops->close == watched_close && cq->ops->readerr != read_cq_error)
        replace_cq_table(watched_of(&cq->fid), cq);
}

static ssize_t read_eq_error(struct fid_eq *eq, struct fi_eq_err_entry *entry, uint64_t flags)
{
    const struct watched *watched = watched_of(&eq->fid);
    const struct fi_ops_eq *provider = watched->provider_ops;
    const ssize_t result = provider->readerr(eq, entry, flags);

    if (result > 0 && !is_routine(entry->err) && !is_routine(-entry->err))
        watched_report(watched, CAUSE_FAILED, CALLER);
    return result;
}

void watch_eq(struct fid_eq *eq, const struct trouble_scope *scope)
{
    struct watched *watched = watched_create(&eq->fid, scope);

    if (!watched)
        return;
    watched->provider_ops = eq->ops;
    COPY_TABLE(watched->ops.eq, eq->ops);
    watched->ops.eq.table.readerr = read_eq_error;
    eq->ops = &watched->ops.eq.table;
}

static uint64_t read_cntr_errors(struct fid_cntr *cntr)
{
    struct watched *watched = watched_of(&cntr->fid);
    const struct fi_ops_cntr *provider = watched->provider_ops;
    const uint64_t errors = provider->readerr(cntr);

    /* The provider reads the errors too, in fi_poll for example, which must not hide them from us. */
    if (errors == watched->errors_seen || !scope_called_by_program(&watched->scope, CALLER))
        return errors;
    /* A thread that reads the same count must also wait for the keys to die, so the store comes last. */
    if (errors)
        watched_report(watched, CAUSE_FAILED, CALLER);
    watched->errors_seen = errors;
    return errors;
}

/* After the program has reset the count, the next error may bring it back to the value that we saw last. */
static int set_cntr_errors(struct fid_cntr *cntr, uint64_t value)
{
    struct watched *watched = watched_of(&cntr->fid);
    const struct fi_ops_cntr *provider = watched->provider_ops;

    watched->errors_seen = 0;
    return provider->seterr(cntr, value);
}

/* A wait ends with -FI_EAVAIL when the errors rise, and the program need not read them. */
static int wait_for_cntr(struct fid_cntr *cntr, uint64_t threshold, int timeout)
{
    const struct watched *watched = watched_of(&cntr->fid);
    const struct fi_ops_cntr *provider = watched->provider_ops;
    const int result = provider->wait(cntr, threshold, timeout);

    if (result == -FI_EAVAIL)
        watched_report(watched, CAUSE_FAILED, CALLER);
    return result;
}

void watch_cntr(struct fid_cntr *cntr, const struct trouble_scope *scope)
{
    struct watched *watched = watched_create(&cntr->fid, scope);

    if (!watched)
        return;

    struct fi_ops_cntr *ops = &watched->ops.cntr.table;
    watched->provider_ops = cntr->ops;
    COPY_TABLE(watched->ops.cntr, cntr->ops);
    REPLACE(ops->readerr, read_cntr_errors);
    REPLACE(ops->seterr, set_cntr_errors);
    REPLACE(ops->wait, wait_for_cntr);
    cntr->ops = ops;
}

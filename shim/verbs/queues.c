/* The calls that create a device's queues, which may pin memory. They are interposed only for
 * shim/verbs/room.h. */
#include "shim/verbs/next.h"
#include "shim/verbs/room.h"

#include <errno.h>
#include <infiniband/verbs.h>

static void *not_available(void)
{
    errno = ENOSYS;
    return NULL;
}

EXPORT struct ibv_cq *ibv_create_cq(struct ibv_context *context, int cqe, void *cq_context,
                                    struct ibv_comp_channel *channel, int comp_vector)
{
    __typeof__(ibv_create_cq) *const create = NEXT(CREATE_CQ, ibv_create_cq, context);
    struct attempt attempt = attempt_begin();
    struct ibv_cq *cq;

    if (!create)
        return not_available();
    do
        cq = create(context, cqe, cq_context, channel, comp_vector);
    while (attempt_again(&attempt, cq));
    return cq;
}

EXPORT struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *qp_init_attr)
{
    __typeof__(ibv_create_qp) *const create = NEXT(CREATE_QP, ibv_create_qp, CONTEXT_OF(pd));
    struct attempt attempt = attempt_begin();
    struct ibv_qp *qp;

    if (!create)
        return not_available();
    do
        qp = create(pd, qp_init_attr);
    while (attempt_again(&attempt, qp));
    return qp;
}

EXPORT struct ibv_srq *ibv_create_srq(struct ibv_pd *pd, struct ibv_srq_init_attr *srq_init_attr)
{
    __typeof__(ibv_create_srq) *const create = NEXT(CREATE_SRQ, ibv_create_srq, CONTEXT_OF(pd));
    struct attempt attempt = attempt_begin();
    struct ibv_srq *srq;

    if (!create)
        return not_available();
    do
        srq = create(pd, srq_init_attr);
    while (attempt_again(&attempt, srq));
    return srq;
}

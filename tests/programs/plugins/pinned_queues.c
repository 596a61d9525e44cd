/*
 * A preload that stands in for a device whose queues count against the memlock limit, as mlx5's do. The
 * context's `abi_compat` is a function of the program's that says whether there is room for one.
 */
#include <errno.h>
#include <infiniband/verbs.h>
#include <stdbool.h>

static void *create(struct ibv_context *context)
{
    bool (*has_room)(void) = context->abi_compat;

    if (has_room())
        return context;
    errno = ENOMEM;
    return NULL;
}

struct ibv_cq *ibv_create_cq(struct ibv_context *context, int cqe, void *cq_context,
                             struct ibv_comp_channel *channel, int comp_vector)
{
    return create(context);
}

struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *qp_init_attr)
{
    return create(pd->context);
}

struct ibv_srq *ibv_create_srq(struct ibv_pd *pd, struct ibv_srq_init_attr *srq_init_attr)
{
    return create(pd->context);
}

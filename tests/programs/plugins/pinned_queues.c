/*
 * A preload that stands in for a device whose queues count against the memlock limit, as mlx5's do. There is
 * room for one only while the pin provider, which is passed as the first argument, has no region.
 */
#include "tests/fakes/pin/pin.h"

#include <errno.h>

static const void *create(const struct pin_ops *provider)
{
    if (provider->counters->live_regions == 0)
        return provider;
    errno = ENOMEM;
    return NULL;
}

const void *ibv_create_cq(const void *provider)
{
    return create(provider);
}

const void *ibv_create_qp(const void *provider)
{
    return create(provider);
}

const void *ibv_create_srq(const void *provider)
{
    return create(provider);
}

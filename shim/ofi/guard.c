#include "shim/ofi/guard.h"

#include "cache/subscriptions.h"
#include "shim/config/options.h"
#include "shim/core/call.h"
#include "shim/core/libraries.h"
#include "shim/core/stats.h"
#include "shim/ofi/mr.h"
#include "shim/ofi/provider_miss.h"
#include "shim/ofi/trouble.h"

#include <errno.h>

#define FLAG_DMABUF (UINT64_C(1) << 40)
#define REMOTE_ACCESS (FI_REMOTE_READ | FI_REMOTE_WRITE)

/* A layer such as rxm, and EFA up to 2.1, make their own registrations whose keys the program never sees. */
ALWAYS_INLINE void note_access(struct fabric_domain *wrapper, uint64_t access, const void *caller)
{
    struct guard *guard = &wrapper->guard;

    if (likely(!(access & load_relaxed(guard->first_key_access))))
        return;

    const struct range call = {(uintptr_t)caller, (uintptr_t)caller + 1};
    if (guard->layered ? program_is_registering : !range_covers(guard->provider_code, call)) {
        subscriptions_forbid_parking();
        store_relaxed(guard->first_key_access, 0);
    }
}

/*
 * Returns false if the provider was out of room. The call must then take the ordinary path, where idle
 * entries give way.
 */
ALWAYS_INLINE bool count_call(const struct fabric_domain *wrapper, int result, size_t size)
{
    if (likely(result == 0)) {
        stats_pass(wrapper->domain.tally, size);
        return true;
    }
    if (result == -ENOMEM || result == -ENOSPC)
        return false;
    stats_bypass(wrapper->domain.tally, BYPASS_FAILED, size);
    return true;
}

static size_t size_of(const struct iovec *iov, size_t count)
{
    return iov && count == 1 ? iov->iov_len : 0;
}

/* These three do as little as they can, since most such calls are hits in the provider's cache. */
static int guarded_reg(struct fid *fid, const void *buffer, size_t length, uint64_t access, uint64_t offset,
                       uint64_t key, uint64_t flags, struct fid_mr **mr, void *context)
{
    struct fabric_domain *wrapper = wrapper_of(fid);

    note_access(wrapper, access, __builtin_return_address(0));

    const int result =
        wrapper->provider_mr_ops->reg(fid, buffer, length, access, offset, key, flags, mr, context);
    if (count_call(wrapper, result, length))
        return result;
    return mr_reg(fid, buffer, length, access, offset, key, flags, mr, context);
}

static int guarded_regv(struct fid *fid, const struct iovec *iov, size_t count, uint64_t access,
                        uint64_t offset, uint64_t key, uint64_t flags, struct fid_mr **mr, void *context)
{
    struct fabric_domain *wrapper = wrapper_of(fid);

    note_access(wrapper, access, __builtin_return_address(0));

    const int result =
        wrapper->provider_mr_ops->regv(fid, iov, count, access, offset, key, flags, mr, context);
    if (count_call(wrapper, result, size_of(iov, count)))
        return result;
    return mr_regv(fid, iov, count, access, offset, key, flags, mr, context);
}

int guarded_regattr(struct fid *fid, const struct fi_mr_attr *attr, uint64_t flags, struct fid_mr **mr)
{
    struct fabric_domain *wrapper = wrapper_of(fid);

    /* A dmabuf has no vector to read. */
    if (unlikely(!attr || (flags & FLAG_DMABUF)))
        return mr_regattr(fid, attr, flags, mr);
    note_access(wrapper, attr->access, __builtin_return_address(0));

    const int result = wrapper->provider_mr_ops->regattr(fid, attr, flags, mr);
    if (count_call(wrapper, result, size_of(attr->mr_iov, attr->iov_count)))
        return result;
    return mr_regattr(fid, attr, flags, mr);
}

void guard_start(struct fabric_domain *wrapper, struct fid_domain *domain, const struct fi_info *info,
                 const struct domain_facts *facts)
{
    struct guard *guard = &wrapper->guard;
    struct fi_ops_mr *ops = &wrapper->mr_ops.table;

    if (options.remote == REMOTE_OFF)
        subscriptions_forbid_parking();
    provider_miss_start_following();
    guard->unpin = (struct unpin_target){domain, wrapper->provider_mr_ops, NULL};
    if (provider_closer(facts->rule, info) == CLOSER_ANY_THREAD)
        unpin_add(&guard->unpin);
    if (!provider_serves_from_cache(facts->rule))
        return;
    guard->first_key_access = REMOTE_ACCESS;
    guard->layered = facts->layer != NO_LAYER;
    guard->provider_code = library_extent(wrapper->provider_mr_ops);
    REPLACE(ops->reg, guarded_reg);
    REPLACE(ops->regv, guarded_regv);
    REPLACE(ops->regattr, guarded_regattr);
}

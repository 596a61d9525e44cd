#include "shim/ofi/guard.h"

#include "cache/subscriptions.h"
#include "shim/config/options.h"
#include "shim/core/call.h"
#include "shim/core/libraries.h"
#include "shim/core/stats.h"
#include "shim/ofi/mr.h"
#include "shim/ofi/provider_miss.h"
#include "shim/ofi/trouble.h"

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
 * Counts a call, and returns true, if it can go straight to the provider. It cannot once another domain is
 * cached, whose idle entries must give way if the provider runs out of room.
 */
static bool passes_straight(struct fabric_domain *wrapper, uint64_t access, size_t size, const void *caller)
{
    note_access(wrapper, access, caller);
    if (load_relaxed(domains_keep_pins))
        return false;
    if (!stats_pass_on_first_thread(wrapper->guard.passes, size))
        stats_pass_on_any_thread(wrapper->guard.passes, size);
    return true;
}

static size_t size_of(const struct iovec *iov, size_t count)
{
    return iov && count == 1 ? iov->iov_len : 0;
}

static NOINLINE int reg_with_care(struct fid *fid, const void *buffer, size_t length, uint64_t access,
                                  uint64_t offset, uint64_t key, uint64_t flags, struct fid_mr **mr,
                                  void *context, const void *caller)
{
    struct fabric_domain *wrapper = wrapper_of(fid);

    if (passes_straight(wrapper, access, length, caller))
        return wrapper->provider_mr_ops->reg(fid, buffer, length, access, offset, key, flags, mr, context);
    return mr_reg(fid, buffer, length, access, offset, key, flags, mr, context);
}

/* Most such calls are hits in the provider's cache, so the usual one only counts and jumps there. */
static int guarded_reg(struct fid *fid, const void *buffer, size_t length, uint64_t access, uint64_t offset,
                       uint64_t key, uint64_t flags, struct fid_mr **mr, void *context)
{
    const struct fabric_domain *wrapper = wrapper_of(fid);
    const bool is_plain =
        !(access & load_relaxed(wrapper->guard.first_key_access)) && !load_relaxed(domains_keep_pins);

    if (likely(is_plain && stats_pass_on_first_thread(wrapper->guard.passes, length)))
        return wrapper->provider_mr_ops->reg(fid, buffer, length, access, offset, key, flags, mr, context);
    return reg_with_care(fid, buffer, length, access, offset, key, flags, mr, context, CALLER);
}

static int guarded_regv(struct fid *fid, const struct iovec *iov, size_t count, uint64_t access,
                        uint64_t offset, uint64_t key, uint64_t flags, struct fid_mr **mr, void *context)
{
    struct fabric_domain *wrapper = wrapper_of(fid);

    if (passes_straight(wrapper, access, size_of(iov, count), CALLER))
        return wrapper->provider_mr_ops->regv(fid, iov, count, access, offset, key, flags, mr, context);
    return mr_regv(fid, iov, count, access, offset, key, flags, mr, context);
}

int guarded_regattr(struct fid *fid, const struct fi_mr_attr *attr, uint64_t flags, struct fid_mr **mr)
{
    struct fabric_domain *wrapper = wrapper_of(fid);

    /* A dmabuf has no vector to read. */
    if (attr && !(flags & FLAG_DMABUF) &&
        passes_straight(wrapper, attr->access, size_of(attr->mr_iov, attr->iov_count), CALLER))
        return wrapper->provider_mr_ops->regattr(fid, attr, flags, mr);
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
    guard->unpin = (struct unpin_target){domain, wrapper->provider_mr_ops, ANY_CACHE, NULL};
    if (provider_closer(facts->rule, info) == CLOSER_ANY_THREAD)
        unpin_add(&guard->unpin);
    if (!provider_serves_from_cache(facts->rule))
        return;
    guard->first_key_access = REMOTE_ACCESS;
    guard->passes = stats_passes(wrapper->domain.tally);
    guard->layered = facts->layer != NO_LAYER;
    guard->provider_code = library_extent(wrapper->provider_mr_ops);
    REPLACE(ops->reg, guarded_reg);
    REPLACE(ops->regv, guarded_regv);
    REPLACE(ops->regattr, guarded_regattr);
}

#include "shim/ofi/mr.h"

#include "hooks/watch/verdict.h"
#include "shim/config/options.h"
#include "shim/core/call.h"
#include "shim/core/limits.h"
#include "shim/ofi/mr_attr.h"
#include "shim/ofi/providers.h"
#include "shim/ofi/region.h"
#include "shim/ofi/stand_in.h"

#include <errno.h>

_Static_assert(FI_READ >> ACCESS_SHIFT == RIGHT_READ && FI_WRITE >> ACCESS_SHIFT == RIGHT_WRITE &&
                   FI_RECV >> ACCESS_SHIFT == RIGHT_RECV && FI_SEND >> ACCESS_SHIFT == RIGHT_SEND &&
                   FI_REMOTE_READ >> ACCESS_SHIFT == RIGHT_REMOTE_READ &&
                   FI_REMOTE_WRITE >> ACCESS_SHIFT == RIGHT_REMOTE_WRITE,
               "rights are access bits, shifted");

#define FLAG_DMABUF (UINT64_C(1) << 40)
#define HMEM_FLAGS (UINT64_C(3) << 45)   /* FI_HMEM_HOST_ALLOC and FI_HMEM_DEVICE_ONLY */
#define FLAG_NOCACHE (UINT64_C(1) << 60) /* libfabric's private OFI_MR_NOCACHE */

enum form { FORM_REG, FORM_REGV, FORM_REGATTR };

struct mr_call {
    struct call call;
    enum form form;
    struct fid *fid;
    struct latest_attr attr;
    const struct fi_mr_attr *callers_attr;
    uint64_t flags;
    struct fid_mr **result;
};

static int forward(const struct mr_call *mr_call, const struct fi_mr_attr *whole, uint64_t flags)
{
    const struct fi_ops_mr *ops = wrapper_of(mr_call->fid)->provider_mr_ops;
    const struct latest_attr *attr = &mr_call->attr;

    if (mr_call->form == FORM_REG)
        return ops->reg(mr_call->fid, attr->mr_iov->iov_base, attr->mr_iov->iov_len, attr->access,
                        attr->offset, attr->requested_key, flags, mr_call->result, attr->context);
    if (mr_call->form == FORM_REGV)
        return ops->regv(mr_call->fid, attr->mr_iov, attr->iov_count, attr->access, attr->offset,
                         attr->requested_key, flags, mr_call->result, attr->context);
    return ops->regattr(mr_call->fid, whole, flags, mr_call->result);
}

/* The provider's own cache may be stale and unpins nothing, so host memory goes around it, cached or not. */
static uint64_t provider_flags(const struct mr_call *mr_call)
{
    const struct call *call = &mr_call->call;
    const bool host_memory = mr_call->attr.iface == FI_HMEM_SYSTEM && range_size(call->request.range);

    if (wrapper_of(mr_call->fid)->skips_own_cache && call->domain->caching &&
        (host_memory || call->for_cache))
        return mr_call->flags | FLAG_NOCACHE;
    return mr_call->flags;
}

/*
 * Serving remote rights from a wider entry matches the provider only if its own cache really is on, which the
 * environment does not prove. A provider with its cache on drops the context, so the first registration
 * tells.
 */
static void confirm_own_cache(struct mr_call *mr_call, void *context)
{
    struct fabric_domain *wrapper = wrapper_of(mr_call->fid);
    struct fid_mr *mr = *mr_call->result;
    const bool on = !mr->fid.context;

    if (on)
        wrapper->context_mask = 0;
    else
        mr->fid.context = context;
    mr_call->call.request.mr_context = kept_context(wrapper, context);
    domain_set_own_cache(&wrapper->domain, on, true);
    if (on) {
        stand_in_begin(wrapper);
        limits_note_own_cache(provider_cache_regions());
    }
    wrapper->cache_unconfirmed = false;
}

/* verbs' own cache serves a request from any region, whatever their other access bits and this flag are. */
static bool has_indifferent_cache(const struct mr_call *mr_call)
{
    return wrapper_of(mr_call->fid)->skips_own_cache && mr_call->call.domain->own_cache;
}

/* Before Linux 6.2 even such memory can be pinned for reading. */
static bool is_inaccessible(uintptr_t address)
{
    struct mapping mapping;

    return watch_recall_mapping(address, &mapping) && mapping.kind == KIND_RESERVED;
}

/*
 * While that cache is on, verbs always asks for write access. The cache would still have had a region from
 * before the memory was made read-only, so a request that only reads is made again without that access.
 */
static int forward_or_only_read(const struct mr_call *mr_call, const struct fi_mr_attr *whole)
{
    const int saved_errno = errno;
    const uint64_t flags = provider_flags(mr_call);
    const bool writes = mr_call->attr.access & (FI_READ | FI_RECV | FI_REMOTE_WRITE);
    int result = forward(mr_call, whole, flags);

    if (result != -EFAULT || writes || mr_call->call.for_cache || !(flags & FLAG_NOCACHE) ||
        !has_indifferent_cache(mr_call) || is_inaccessible(mr_call->call.request.range.start))
        return result;
    errno = saved_errno;
    provider_only_reads = true;
    result = forward(mr_call, whole, flags);
    provider_only_reads = false;
    return result;
}

static int perform(struct call *call, struct range range)
{
    struct mr_call *mr_call = CONTAINER_OF(call, struct mr_call, call);
    const bool confirming = call->for_cache && wrapper_of(mr_call->fid)->cache_unconfirmed;
    const struct iovec entry_iov = {(void *)range.start, range_size(range)};
    const struct iovec *const callers_iov = mr_call->attr.mr_iov;
    void *const callers_context = mr_call->attr.context;
    const struct fi_mr_attr *attr = mr_call->callers_attr;

    if (call->for_cache) {
        mr_call->attr.mr_iov = &entry_iov;
        attr = (const struct fi_mr_attr *)&mr_call->attr;
    }
    if (confirming && !callers_context)
        mr_call->attr.context = mr_call; /* Any context will do, to see whether the provider keeps it. */

    const int result = forward_or_only_read(mr_call, attr);
    mr_call->attr.mr_iov = callers_iov;
    mr_call->attr.context = callers_context;
    if (result != 0)
        return result;
    call->handle = *mr_call->result;
    if (region_claim_if_ours(call->handle))
        domain_stop_caching(call->domain, "the provider shares regions through a cache of its own");
    if (confirming)
        confirm_own_cache(mr_call, callers_context);
    return 0;
}

static bool prepare(struct call *call, struct entry *entry)
{
    return region_wrap(call->handle, entry, call->domain->rules.closer);
}

static void withdraw(struct call *call, struct entry *entry)
{
    region_unwrap(call->handle, entry);
}

static void discard(struct call *call)
{
    fi_close(&((struct fid_mr *)call->handle)->fid);
}

static void observe(struct call *call)
{
    region_observe(call->handle);
}

static const struct front_end front_end = {
    .perform = perform,
    .prepare = prepare,
    .withdraw = withdraw,
    .discard = discard,
    .observe = observe,
};

static uint64_t telling_flags(const struct mr_call *mr_call)
{
    return has_indifferent_cache(mr_call) ? mr_call->flags & ~FI_RMA_EVENT : mr_call->flags;
}

static uint64_t telling_access(const struct mr_call *mr_call)
{
    return has_indifferent_cache(mr_call) ? 0 : mr_call->attr.access & ~PLAIN_ACCESS;
}

/* Finds the range, which stays empty unless there is exactly one. */
static enum bypass_reason screen(const struct mr_call *mr_call, struct range *range)
{
    const struct latest_attr *attr = &mr_call->attr;

    if (mr_call->flags & FLAG_DMABUF)
        return BYPASS_DEVICE_MEMORY;
    if (attr->iov_count != 1 || !attr->mr_iov)
        return BYPASS_ARGUMENTS;
    *range = (struct range){(uintptr_t)attr->mr_iov->iov_base,
                            (uintptr_t)attr->mr_iov->iov_base + attr->mr_iov->iov_len};
    if (attr->iface != FI_HMEM_SYSTEM && attr->iface != FI_HMEM_CUDA)
        return BYPASS_DEVICE_MEMORY;
    if (attr->iface == FI_HMEM_CUDA && !options.cuda)
        return BYPASS_CUDA_MEMORY;
    if (attr->iface == FI_HMEM_CUDA && mr_call->call.domain->rules.host_memory_only)
        return BYPASS_DEVICE_MEMORY;
    if (range->end <= range->start || (telling_flags(mr_call) & ~HMEM_FLAGS) || attr->offset)
        return BYPASS_ARGUMENTS;
    if (attr->hmem_data || attr->page_size || attr->base_mr || attr->sub_mr_cnt)
        return BYPASS_ARGUMENTS;
    if (attr->auth_key_size > AUTH_KEY_BYTES || (attr->auth_key_size && !attr->auth_key))
        return BYPASS_ARGUMENTS;
    return CACHEABLE;
}

static bool is_through_layer(const struct domain *domain)
{
    return domain->rules.layer_above && program_is_registering;
}

static NOINLINE int serve_with_attrs(struct mr_call *mr_call)
{
    const struct latest_attr *attr = &mr_call->attr;
    struct mr_attrs mr_attrs = {
        .access = telling_access(mr_call),
        .flags = telling_flags(mr_call),
        .auth_key_size = (uint32_t)attr->auth_key_size,
        .through_layer = is_through_layer(mr_call->call.domain),
    };

    if (attr->iface == FI_HMEM_CUDA) {
        mr_attrs.memory_type = MEMORY_TYPE_CUDA;
        mr_attrs.device = (uint32_t)attr->device.cuda;
    }
    if (attr->auth_key_size)
        memcpy(mr_attrs.auth_key, attr->auth_key, attr->auth_key_size);
    return call_serve(&mr_call->call, &mr_attrs, CACHEABLE);
}

static int serve_ordinary(struct mr_call *mr_call, enum bypass_reason reason)
{
    mr_call->call.request.tried_unlocked = wrapper_of(mr_call->fid)->inline_hits && fast_thread_context;
    return call_serve(&mr_call->call, NULL, reason);
}

static int dispatch(struct mr_call *mr_call)
{
    struct fabric_domain *wrapper = wrapper_of(mr_call->fid);
    const struct latest_attr *attr = &mr_call->attr;
    struct call *call = &mr_call->call;
    int result;

    if (unlikely(provider_depth))
        return forward(mr_call, mr_call->callers_attr, mr_call->flags);
    call->front_end = &front_end;
    call->domain = &wrapper->domain;
    call->request.key = attr->requested_key & wrapper->key_mask;
    call->request.mr_context = kept_context(wrapper, attr->context);
    call->request.rights = (uint8_t)(attr->access >> ACCESS_SHIFT & RIGHTS_ALL);
    call->request.always_shares = stand_in_always_shares(call->domain);
    call->shows_key = shows_key_to_program(call->domain, call->request.rights);

    const int saved_errno = errno;
    const enum bypass_reason reason = screen(mr_call, &call->request.range);
    const bool has_attrs =
        telling_access(mr_call) || telling_flags(mr_call) || attr->auth_key_size || attr->iface;
    if (reason == CACHEABLE && (has_attrs || is_through_layer(call->domain)))
        result = serve_with_attrs(mr_call);
    else
        result = serve_ordinary(mr_call, reason);
    /* The provider's own cache is empty, so it fails to watch an empty range that it would have answered. */
    if (result == 0 && call->domain->own_cache && !range_size(call->request.range))
        errno = saved_errno;
    if (call->hit)
        hand_over(call->handle, call->request.mr_context, mr_call->result);
    else if (result == 0 && !call->entry && wrapper->wraps_uncached)
        region_wrap_uncached(call->handle, wrapper);
    return result;
}

int mr_reg(struct fid *fid, const void *buffer, size_t length, uint64_t access, uint64_t offset, uint64_t key,
           uint64_t flags, struct fid_mr **result, void *context)
{
    const struct iovec iov = {(void *)buffer, length};
    struct mr_call mr_call = {
        .form = FORM_REG,
        .fid = fid,
        .attr = {&iov, 1, access, offset, key, .context = context},
        .flags = flags,
        .result = result,
    };
    return dispatch(&mr_call);
}

int mr_regv(struct fid *fid, const struct iovec *iov, size_t count, uint64_t access, uint64_t offset,
            uint64_t key, uint64_t flags, struct fid_mr **result, void *context)
{
    struct mr_call mr_call = {
        .form = FORM_REGV,
        .fid = fid,
        .attr = {iov, count, access, offset, key, .context = context},
        .flags = flags,
        .result = result,
    };
    return dispatch(&mr_call);
}

int mr_regattr(struct fid *fid, const struct fi_mr_attr *attr, uint64_t flags, struct fid_mr **result)
{
    struct mr_call mr_call = {
        .form = FORM_REGATTR, .fid = fid, .callers_attr = attr, .flags = flags, .result = result};

    if (attr)
        attr_copy(wrapper_of(fid), (const struct latest_attr *)attr, &mr_call.attr);
    return dispatch(&mr_call);
}

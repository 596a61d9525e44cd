/* fi_mr_reg, fi_mr_regv and fi_mr_regattr: hits are served here, and all else is translated for serve(). */
#include "shim/mr.h"

#include "shim/options.h"
#include "shim/quick.h"
#include "shim/serve.h"
#include "shim/stats.h"

_Static_assert(FI_READ >> ACCESS_SHIFT == RIGHT_READ && FI_WRITE >> ACCESS_SHIFT == RIGHT_WRITE &&
                   FI_RECV >> ACCESS_SHIFT == RIGHT_RECV && FI_SEND >> ACCESS_SHIFT == RIGHT_SEND &&
                   FI_REMOTE_READ >> ACCESS_SHIFT == RIGHT_REMOTE_READ &&
                   FI_REMOTE_WRITE >> ACCESS_SHIFT == RIGHT_REMOTE_WRITE,
               "rights are access bits, shifted");

#define FLAG_DMABUF (UINT64_C(1) << 40)
#define HMEM_FLAGS (UINT64_C(3) << 45)   /* FI_HMEM_HOST_ALLOC and FI_HMEM_DEVICE_ONLY */
#define FLAG_NOCACHE (UINT64_C(1) << 60) /* libfabric's private OFI_MR_NOCACHE */

/* fi_mr_attr has no size field and has grown. A caller's may be read only as far as its API version goes. */
struct latest_attr {
    const struct iovec *mr_iov;
    size_t iov_count;
    uint64_t access, offset, requested_key;
    void *context;
    size_t auth_key_size; /* from 1.5 */
    uint8_t *auth_key;
    enum fi_hmem_iface iface; /* with FI_HMEM */
    union {
        uint64_t reserved;
        int cuda;
    } device;
    void *hmem_data;     /* from 1.19 */
    size_t page_size;    /* from 1.22 */
    const void *base_mr; /* from 2.0 */
    size_t sub_mr_cnt;
    uint64_t room[6];
} __attribute__((may_alias));

_Static_assert(offsetof(struct latest_attr, device) == offsetof(struct fi_mr_attr, device), "same layout");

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

ALWAYS_INLINE struct fabric_domain *wrapper_of(const struct fid *fid)
{
    return CONTAINER_OF(((const struct fid_domain *)fid)->mr, struct fabric_domain, mr_ops);
}

ALWAYS_INLINE void *tag_of(const struct fabric_domain *wrapper, const void *context)
{
    return (void *)((uintptr_t)context & peek(wrapper->tag_mask));
}

ALWAYS_INLINE void hand_over(struct fid_mr *mr, void *tag, struct fid_mr **result)
{
    if (unlikely(mr->fid.context != tag)) /* tested first, so that sharers only read the line */
        mr->fid.context = tag;
    *result = mr;
}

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

/* The cache underneath may be stale and unpins nothing, so host memory goes around it, cached by us or not.
 */
static uint64_t provider_flags(const struct mr_call *mr_call)
{
    const struct call *call = &mr_call->call;
    const bool host = mr_call->attr.iface == FI_HMEM_SYSTEM && range_size(call->request.range);
    const bool around =
        wrapper_of(mr_call->fid)->takes_nocache && call->domain->caching && options.mode != MODE_OBSERVE;

    return mr_call->flags | (around && (host || call->for_cache) ? FLAG_NOCACHE : 0);
}

/*
 * Cover is only as safe as the provider's own behaviour if its cache really is on, which the environment does
 * not prove. Its regions have no context, so the first registration tells.
 */
static void confirm_own_cache(struct mr_call *mr_call, void *context)
{
    struct fabric_domain *wrapper = wrapper_of(mr_call->fid);
    struct fid_mr *mr = *mr_call->result;
    const bool on = !mr->fid.context;

    if (on)
        wrapper->tag_mask = 0;
    else
        mr->fid.context = context;
    mr_call->call.request.tag = tag_of(wrapper, context);
    domain_set_own_cache(&wrapper->domain, on, true);
    wrapper->cache_unconfirmed = false;
}

static int perform(struct call *call, struct range range)
{
    struct mr_call *mr_call = CONTAINER_OF(call, struct mr_call, call);
    const bool confirming = call->for_cache && wrapper_of(mr_call->fid)->cache_unconfirmed;
    const struct iovec wider = {(void *)range.start, range_size(range)}, *const iov = mr_call->attr.mr_iov;
    void *const context = mr_call->attr.context;

    if (call->for_cache)
        mr_call->attr.mr_iov = &wider;
    if (confirming && !context)
        mr_call->attr.context = mr_call;
    const int result =
        forward(mr_call, call->for_cache ? (const struct fi_mr_attr *)&mr_call->attr : mr_call->callers_attr,
                provider_flags(mr_call));
    mr_call->attr.mr_iov = iov;
    mr_call->attr.context = context;
    if (result == 0)
        call->handle = *mr_call->result;
    if (result == 0 && region_claim_if_ours(call->handle))
        domain_stop_caching(call->domain, "the provider shares regions through a cache of its own");
    if (result == 0 && confirming)
        confirm_own_cache(mr_call, context);
    return result;
}

static bool prepare(struct call *call, struct entry *entry)
{
    return region_wrap(call->handle, entry);
}

static void withdraw(struct call *call, struct entry *entry)
{
    region_unwrap(call->handle, entry);
}

static void discard(struct call *call)
{
    fi_close(&((struct fid_mr *)call->handle)->fid);
}

static const struct front_end front_end = {perform, prepare, withdraw, discard};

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
    if (attr->iface != FI_HMEM_SYSTEM && !(attr->iface == FI_HMEM_CUDA && options.cuda))
        return attr->iface == FI_HMEM_CUDA ? BYPASS_CUDA_MEMORY : BYPASS_DEVICE_MEMORY;
    if (range->end <= range->start || (mr_call->flags & ~HMEM_FLAGS) || attr->offset || attr->hmem_data ||
        attr->page_size || attr->base_mr || attr->sub_mr_cnt || attr->auth_key_size > AUTH_KEY_BYTES ||
        (attr->auth_key_size && !attr->auth_key))
        return BYPASS_ARGUMENTS;
    return CACHEABLE;
}

static NOINLINE int serve_variant(struct mr_call *mr_call)
{
    const struct latest_attr *attr = &mr_call->attr;
    struct variant variant = {
        .access = attr->access & ~PLAIN_ACCESS,
        .flags = mr_call->flags,
        .cuda_device = attr->iface == FI_HMEM_CUDA ? (uint32_t)attr->device.cuda + UINT64_C(1) : 0,
        .auth_key_size = attr->auth_key_size,
    };

    if (attr->auth_key_size)
        memcpy(variant.auth_key, attr->auth_key, attr->auth_key_size);
    return serve(&mr_call->call, &variant);
}

static int dispatch(struct mr_call *mr_call)
{
    struct fabric_domain *wrapper = wrapper_of(mr_call->fid);
    const struct latest_attr *attr = &mr_call->attr;
    struct call *call = &mr_call->call;

    if (unlikely(provider_depth))
        return forward(mr_call, mr_call->callers_attr, mr_call->flags);
    *call = (struct call){&front_end, &wrapper->domain,
                          .request = {.key = attr->requested_key & wrapper->key_mask,
                                      .tag = tag_of(wrapper, attr->context),
                                      .rights = (uint8_t)(attr->access >> ACCESS_SHIFT & RIGHTS_ALL)}};

    const enum bypass_reason reason = screen(mr_call, &call->request.range);
    const bool ordinary =
        !((attr->access & ~PLAIN_ACCESS) | mr_call->flags | attr->auth_key_size | attr->iface);
    const int result = reason != CACHEABLE ? serve_uncached(call, reason)
                       : ordinary          ? serve(call, NULL)
                                           : serve_variant(mr_call);
    if (unlikely(options.mode == MODE_OBSERVE) && result == 0)
        region_observe(call->handle);
    else if (call->hit)
        hand_over(call->handle, call->request.tag, mr_call->result);
    return result;
}

/* A slice, spare rights, or an entry that the first hint does not name. */
static NOINLINE const struct entry *lease_inexact(const struct lane *lane, struct range range, uint8_t rights,
                                                  uint64_t key, void *tag)
{
    struct request request = {.range = range, .key = key, .tag = tag, .rights = rights};

    if (range.end <= range.start || range_size(range) < options.min_size)
        return NULL;
    domain_shape(lane, &request);

    const struct entry *entry = cache_lookup_unlocked(quick_holder, &request);
    if (entry)
        lease_count_hit(quick_holder, hit_counter(lane->space.id, size_class(range_size(range))));
    return entry;
}

ALWAYS_INLINE bool quick_hit(const struct fid *fid, const void *buffer, size_t length, uint64_t access,
                             uint64_t key, void *context, struct fid_mr **result)
{
    const struct fabric_domain *wrapper = wrapper_of(fid);
    struct holder *self = quick_holder;
    void *const tag = tag_of(wrapper, context);

    if (unlikely(!self || (access & ~PLAIN_ACCESS)))
        return false;
    const struct entry *entry = lease_quick(
        self, (uintptr_t)fid, wrapper->base_kind | (uint32_t)access >> ACCESS_SHIFT, (uintptr_t)buffer,
        length, key & wrapper->key_mask, tag, &wrapper->domain.lane.space.exclusive);
    if (unlikely(!entry))
        entry = lease_inexact(&wrapper->domain.lane,
                              (struct range){(uintptr_t)buffer, (uintptr_t)buffer + length},
                              (uint8_t)(access >> ACCESS_SHIFT), key & wrapper->key_mask, tag);
    if (unlikely(!entry))
        return false;
    hand_over(peek(entry->handle), tag, result);
    return true;
}

static NOINLINE int slow_reg(struct fid *fid, const void *buffer, size_t length, uint64_t access,
                             uint64_t offset, uint64_t key, uint64_t flags, struct fid_mr **result,
                             void *context)
{
    const struct iovec iov = {(void *)buffer, length};
    struct mr_call mr_call = {
        .form = FORM_REG, fid, {&iov, 1, access, offset, key, .context = context}, NULL, flags, result};
    return dispatch(&mr_call);
}

static NOINLINE int slow_regv(struct fid *fid, const struct iovec *iov, size_t count, uint64_t access,
                              uint64_t offset, uint64_t key, uint64_t flags, struct fid_mr **result,
                              void *context)
{
    struct mr_call mr_call = {
        .form = FORM_REGV, fid, {iov, count, access, offset, key, .context = context}, NULL, flags, result};
    return dispatch(&mr_call);
}

static void read_attr(const struct fabric_domain *wrapper, const struct latest_attr *theirs,
                      struct latest_attr *ours)
{
    memcpy(ours, theirs,
           wrapper->api_version >= FI_VERSION(1, 5) ? offsetof(struct latest_attr, iface)
                                                    : offsetof(struct latest_attr, auth_key_size));
    if (wrapper->has_hmem) {
        ours->iface = theirs->iface;
        ours->device = theirs->device;
    }
    if (wrapper->api_version >= FI_VERSION(1, 19))
        ours->hmem_data = theirs->hmem_data;
    if (wrapper->api_version >= FI_VERSION(1, 22))
        ours->page_size = theirs->page_size;
    if (wrapper->api_version >= FI_VERSION(2, 0)) {
        ours->base_mr = theirs->base_mr;
        ours->sub_mr_cnt = theirs->sub_mr_cnt;
    }
}

static NOINLINE int slow_regattr(struct fid *fid, const struct fi_mr_attr *attr, uint64_t flags,
                                 struct fid_mr **result)
{
    struct mr_call mr_call = {.form = FORM_REGATTR, fid, .callers_attr = attr, flags, result};

    if (attr)
        read_attr(wrapper_of(fid), (const struct latest_attr *)attr, &mr_call.attr);
    return dispatch(&mr_call);
}

int mr_reg(struct fid *fid, const void *buffer, size_t length, uint64_t access, uint64_t offset, uint64_t key,
           uint64_t flags, struct fid_mr **result, void *context)
{
    if (likely(!(offset | flags) && quick_hit(fid, buffer, length, access, key, context, result)))
        return 0;
    return slow_reg(fid, buffer, length, access, offset, key, flags, result, context);
}

static int regv(struct fid *fid, const struct iovec *iov, size_t count, uint64_t access, uint64_t offset,
                uint64_t key, uint64_t flags, struct fid_mr **result, void *context)
{
    if (likely(!(offset | flags) && count == 1 && iov &&
               quick_hit(fid, iov->iov_base, iov->iov_len, access, key, context, result)))
        return 0;
    return slow_regv(fid, iov, count, access, offset, key, flags, result, context);
}

static bool is_ordinary(const struct fabric_domain *wrapper, const struct latest_attr *attr)
{
    const uint32_t version = wrapper->api_version;
    return attr->iov_count == 1 && attr->mr_iov && !attr->offset &&
           (version < FI_VERSION(1, 5) || !attr->auth_key_size) &&
           (!wrapper->has_hmem || attr->iface == FI_HMEM_SYSTEM) &&
           (version < FI_VERSION(1, 19) || !attr->hmem_data) &&
           (version < FI_VERSION(1, 22) || !attr->page_size) &&
           (version < FI_VERSION(2, 0) || (!attr->base_mr && !attr->sub_mr_cnt));
}

static int regattr(struct fid *fid, const struct fi_mr_attr *attr, uint64_t flags, struct fid_mr **result)
{
    if (likely(!flags && attr && is_ordinary(wrapper_of(fid), (const struct latest_attr *)attr) &&
               quick_hit(fid, attr->mr_iov->iov_base, attr->mr_iov->iov_len, attr->access,
                         attr->requested_key, attr->context, result)))
        return 0;
    return slow_regattr(fid, attr, flags, result);
}

void mr_install(struct fabric_domain *wrapper, struct fid_domain *domain)
{
    const bool quick = wrapper->domain.caching && options.mode != MODE_OBSERVE && !options.verify;
    struct fi_ops_mr *ops = &wrapper->mr_ops.table;

    wrapper->base_kind = kind_of(&wrapper->domain.lane.space, 0);
    wrapper->provider_mr_ops = domain->mr;
    COPY_TABLE(wrapper->mr_ops, domain->mr);
    if (ops->reg)
        ops->reg = quick ? quick_reg_for(&wrapper->domain.rules) : slow_reg;
    if (ops->regv)
        ops->regv = quick ? regv : slow_regv;
    if (ops->regattr)
        ops->regattr = quick ? regattr : slow_regattr;
    domain->mr = ops;
}

#include "shim/ofi/hit.h"

#include "cache/hit.h"
#include "cache/revoke.h"
#include "shim/config/options.h"
#include "shim/ofi/mr.h"
#include "shim/ofi/mr_attr.h"
#include "shim/ofi/stand_in.h"

/* A request that has only the six rights, and no flag or attribute. */
struct plain_request {
    const struct fid *fid;
    uintptr_t start;
    size_t size;
    uint32_t rights;
    uint64_t key;
    void *context;
    struct fid_mr **result;
};

#define PLAIN_REQUEST(fid, buffer, length, access, key, context, result)                                     \
    (struct plain_request)                                                                                   \
    {                                                                                                        \
        fid, (uintptr_t)(buffer), length, (uint32_t)(access) >> ACCESS_SHIFT, key, context, result           \
    }

ALWAYS_INLINE bool is_plain(uint64_t access, uint64_t offset, uint64_t flags)
{
    return !((access & ~PLAIN_ACCESS) | offset | flags);
}

ALWAYS_INLINE bool has_tags_as_keys(const struct domain *domain)
{
    return is_exclusive(&domain->ordinary.partition, 0);
}

/* The program's requests through a layer such as rxm have a partition of their own. */
ALWAYS_INLINE bool is_for_ordinary_partition(const struct fid *fid)
{
    return likely(!wrapper_of(fid)->domain.rules.layer_above) || !program_is_registering;
}

/* Sets `*hinted` to the entry that it tried. */
ALWAYS_INLINE bool try_alone_of_kind(struct thread_context *self, struct plain_request request, uint32_t kind,
                                     bool tag_is_key, struct entry **hinted)
{
    const struct fabric_domain *wrapper = wrapper_of(request.fid);
    const uint64_t key = tag_is_key ? request.key & wrapper->key_mask : 0;
    struct entry *entry =
        cache_hinted((uintptr_t)request.fid, request.rights, request.start, request.size, key);
    const uint64_t tag = tag_is_key ? key : (uintptr_t)kept_context(wrapper, request.context);

    *hinted = entry;
    if (!cache_get_alone(self, entry, kind, request.start, request.size, tag, tag_is_key))
        return false;

    struct fid_mr *mr = load_relaxed(entry->handle);
    mr->fid.context = tag_is_key ? kept_context(wrapper, request.context) : (void *)tag;
    *request.result = mr;
    return true;
}

ALWAYS_INLINE bool try_alone(struct thread_context *self, struct plain_request request, bool tag_is_key,
                             struct entry **hinted)
{
    return try_alone_of_kind(self, request, wrapper_of(request.fid)->base_kind | request.rights, tag_is_key,
                             hinted);
}

ALWAYS_INLINE bool try_shared(struct thread_context *self, struct plain_request request, struct entry *entry)
{
    const struct fabric_domain *wrapper = wrapper_of(request.fid);
    void *const context = kept_context(wrapper, request.context);

    if (is_exclusive(&wrapper->domain.ordinary.partition, request.rights) ||
        !cache_get_shared(self, entry, wrapper->base_kind | request.rights, request.start, request.size,
                          (uintptr_t)context))
        return false;
    hand_over(load_relaxed(entry->handle), context, request.result);
    return true;
}

ALWAYS_INLINE bool try_same_kind(struct thread_context *self, struct plain_request request,
                                 struct entry *entry)
{
    const struct fabric_domain *wrapper = wrapper_of(request.fid);
    const struct partition *partition = &wrapper->domain.ordinary.partition;
    void *const context = kept_context(wrapper, request.context);
    const bool cover = wrapper->domain.rules.widest_fit == FIT_COVER &&
                       !(request.rights & load_relaxed(partition->private_rights));

    if (unlikely(request.size < wrapper->smallest_size))
        return false;
    if (!cache_get_same_kind(self, entry, wrapper->base_kind | request.rights, request.start, request.size,
                             (uintptr_t)context, is_exclusive(partition, request.rights), cover))
        return false;
    hand_over(load_relaxed(entry->handle), context, request.result);
    return true;
}

/* Finds an entry with rights to spare, or one that the first hint does not name. */
static NOINLINE bool try_any(const struct fid *fid, struct range range, uint32_t rights, uint64_t key,
                             void *context, struct fid_mr **result)
{
    const struct fabric_domain *wrapper = wrapper_of(fid);
    struct request request = {
        .range = range,
        .key = key & wrapper->key_mask,
        .mr_context = kept_context(wrapper, context),
        .rights = (uint8_t)rights,
        .always_shares = stand_in_always_shares(&wrapper->domain),
    };

    if (range.end < range.start || range_size(range) < wrapper->smallest_size)
        return false;
    domain_shape_request(&wrapper->domain.ordinary, &request);

    struct entry *entry = cache_get_unlocked(fast_thread_context, &request);
    if (!entry)
        return false;
    if (shows_key_to_program(&wrapper->domain, rights))
        cache_note_key_shown(entry);
    cache_count_hit(fast_thread_context, hit_counter(request.partition->id, size_class(range_size(range))));
    hand_over(load_relaxed(entry->handle), request.mr_context, result);
    return true;
}

ALWAYS_INLINE bool try_any_for(struct plain_request request)
{
    const struct range range = {request.start, request.start + request.size};

    return try_any(request.fid, range, request.rights, request.key, request.context, request.result);
}

ALWAYS_INLINE bool try_everything(struct plain_request request)
{
    struct thread_context *self = fast_thread_context;
    struct entry *hinted;

    if (unlikely(!self || !is_for_ordinary_partition(request.fid)))
        return false;
    if (has_tags_as_keys(&wrapper_of(request.fid)->domain)) {
        if (likely(try_alone(self, request, true, &hinted)))
            return true;
    } else if (likely(try_alone(self, request, false, &hinted)) || try_same_kind(self, request, hinted)) {
        return true;
    }
    return try_any_for(request);
}

#define REG_PARAMETERS                                                                                       \
    struct fid *fid, const void *buffer, size_t length, uint64_t access, uint64_t offset, uint64_t key,      \
        uint64_t flags, struct fid_mr **result, void *context
#define REG_ARGUMENTS fid, buffer, length, access, offset, key, flags, result, context
#define REG_REQUEST PLAIN_REQUEST(fid, buffer, length, access, key, context, result)

/* A function that may end in a jump loads all of its arguments first, and then runs out of registers. */
#define NO_TAIL_CALLS __attribute__((optimize("no-optimize-sibling-calls")))

static NOINLINE NO_TAIL_CALLS int reg_from_any(struct fid *fid, const void *buffer, size_t length,
                                               uint64_t access, uint64_t key, struct fid_mr **result,
                                               void *context)
{
    if (try_any_for(REG_REQUEST))
        return 0;
    return mr_reg(fid, buffer, length, access, 0, key, 0, result, context);
}

static NOINLINE NO_TAIL_CALLS int reg_from_same_kind(struct fid *fid, const void *buffer, size_t length,
                                                     uint64_t access, struct entry *hinted, uint64_t key,
                                                     struct fid_mr **result, void *context)
{
    if (likely(try_same_kind(fast_thread_context, REG_REQUEST, hinted)))
        return 0;
    return reg_from_any(fid, buffer, length, access, key, result, context);
}

static CACHE_LINE_ALIGNED NO_TAIL_CALLS int reg_by_context(REG_PARAMETERS)
{
    struct thread_context *self = fast_thread_context;
    struct entry *hinted;

    if (unlikely(!is_plain(access, offset, flags) || !self))
        return mr_reg(REG_ARGUMENTS);
    if (likely(try_alone(self, REG_REQUEST, false, &hinted)) || try_shared(self, REG_REQUEST, hinted))
        return 0;
    return reg_from_same_kind(fid, buffer, length, access, hinted, key, result, context);
}

static CACHE_LINE_ALIGNED NO_TAIL_CALLS int reg_by_key(REG_PARAMETERS)
{
    struct thread_context *self = fast_thread_context;
    struct entry *hinted;

    if (unlikely(!is_plain(access, offset, flags) || !self))
        return mr_reg(REG_ARGUMENTS);
    if (likely(try_alone(self, REG_REQUEST, true, &hinted)))
        return 0;
    return reg_from_any(fid, buffer, length, access, key, result, context);
}

static int reg_in_any_way(REG_PARAMETERS)
{
    if (likely(is_plain(access, offset, flags) && try_everything(REG_REQUEST)))
        return 0;
    return mr_reg(REG_ARGUMENTS);
}

/* The domain is not sure to stand in until its first registration has confirmed that cache. */
static NO_TAIL_CALLS int reg_standing_in(REG_PARAMETERS)
{
    const struct domain *domain = &wrapper_of(fid)->domain;
    struct thread_context *self = fast_thread_context;
    struct entry *hinted;

    if (unlikely(!is_plain(access, offset, flags) || !self || !stand_in_covers(domain)))
        return reg_in_any_way(REG_ARGUMENTS);
    if (!try_alone_of_kind(self, REG_REQUEST, kind_of(&domain->ordinary.partition, RIGHTS_ALL),
                           has_tags_as_keys(domain), &hinted))
        return reg_from_any(fid, buffer, length, access, key, result, context);
    if (shows_key_to_program(domain, REG_REQUEST.rights))
        cache_note_key_shown(hinted);
    return 0;
}

reg_function *hit_reg_for(const struct domain *domain)
{
    const struct reuse_rules *rules = &domain->rules;

    if (rules->layer_above)
        return reg_in_any_way;
    if (domain_stands_in(domain) && !rules->exact_rights && !rules->program_keys)
        return reg_standing_in;
    return has_tags_as_keys(domain) ? reg_by_key : reg_by_context;
}

int hit_regv(struct fid *fid, const struct iovec *iov, size_t count, uint64_t access, uint64_t offset,
             uint64_t key, uint64_t flags, struct fid_mr **result, void *context)
{
    if (likely(is_plain(access, offset, flags) && count == 1 && iov &&
               try_everything(PLAIN_REQUEST(fid, iov->iov_base, iov->iov_len, access, key, context, result))))
        return 0;
    return mr_regv(fid, iov, count, access, offset, key, flags, result, context);
}

int hit_regattr(struct fid *fid, const struct fi_mr_attr *attr, uint64_t flags, struct fid_mr **result)
{
    if (likely(attr && attr_is_ordinary(wrapper_of(fid), (const struct latest_attr *)attr) &&
               is_plain(attr->access, 0, flags) &&
               try_everything(PLAIN_REQUEST(fid, attr->mr_iov->iov_base, attr->mr_iov->iov_len, attr->access,
                                            attr->requested_key, attr->context, result))))
        return 0;
    return mr_regattr(fid, attr, flags, result);
}

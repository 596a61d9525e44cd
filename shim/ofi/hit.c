#include "shim/ofi/hit.h"

#include "cache/hit.h"
#include "shim/config/options.h"
#include "shim/ofi/mr.h"
#include "shim/ofi/mr_attr.h"
#include "shim/ofi/trouble.h"

/* Finds a wider entry, one with rights to spare, or one that the first hint does not name. */
static NOINLINE const struct entry *get_inexact(const struct domain_partition *partition, struct range range,
                                                uint8_t rights, uint64_t key, void *mr_context)
{
    struct request request = {.range = range, .key = key, .mr_context = mr_context, .rights = rights};

    if (range.end <= range.start || range_size(range) < options.min_size)
        return NULL;
    domain_shape_request(partition, &request);

    const struct entry *entry = cache_get_unlocked(fast_thread_context, &request);
    if (entry)
        cache_count_hit(fast_thread_context,
                        hit_counter(partition->partition.id, size_class(range_size(range))));
    return entry;
}

ALWAYS_INLINE bool try_hit(const struct fid *fid, const void *buffer, size_t length, uint64_t access,
                           uint64_t key, void *context, struct fid_mr **result)
{
    const struct fabric_domain *wrapper = wrapper_of(fid);
    const struct domain_partition *ordinary = &wrapper->domain.ordinary;
    struct thread_context *self = fast_thread_context;
    const uintptr_t start = (uintptr_t)buffer;
    const uint32_t rights = (uint32_t)access >> ACCESS_SHIFT;

    if (unlikely(!self || (access & ~PLAIN_ACCESS)))
        return false;
    if (unlikely(program_is_registering) && wrapper->domain.rules.layer_above)
        return false;
    key &= wrapper->key_mask;
    context = kept_context(wrapper, context);

    const struct entry *entry = cache_get_exact(self, (uintptr_t)fid, wrapper->base_kind | rights, start,
                                                length, key, context, &ordinary->partition);
    if (unlikely(!entry))
        entry = get_inexact(ordinary, (struct range){start, start + length}, (uint8_t)rights, key, context);
    if (unlikely(!entry))
        return false;
    hand_over(load_relaxed(entry->handle), context, result);
    return true;
}

int hit_reg(struct fid *fid, const void *buffer, size_t length, uint64_t access, uint64_t offset,
            uint64_t key, uint64_t flags, struct fid_mr **result, void *context)
{
    if (likely(!(offset | flags) && try_hit(fid, buffer, length, access, key, context, result)))
        return 0;
    return mr_reg(fid, buffer, length, access, offset, key, flags, result, context);
}

int hit_regv(struct fid *fid, const struct iovec *iov, size_t count, uint64_t access, uint64_t offset,
             uint64_t key, uint64_t flags, struct fid_mr **result, void *context)
{
    const bool ordinary = !(offset | flags) && count == 1 && iov;

    if (likely(ordinary && try_hit(fid, iov->iov_base, iov->iov_len, access, key, context, result)))
        return 0;
    return mr_regv(fid, iov, count, access, offset, key, flags, result, context);
}

int hit_regattr(struct fid *fid, const struct fi_mr_attr *attr, uint64_t flags, struct fid_mr **result)
{
    const bool ordinary =
        !flags && attr && attr_is_ordinary(wrapper_of(fid), (const struct latest_attr *)attr);

    if (likely(ordinary && try_hit(fid, attr->mr_iov->iov_base, attr->mr_iov->iov_len, attr->access,
                                   attr->requested_key, attr->context, result)))
        return 0;
    return mr_regattr(fid, attr, flags, result);
}

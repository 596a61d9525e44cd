/*
 * struct fi_mr_attr as the latest libfabric has it. It has grown and has no size field, so a caller's may be
 * read only as far as that caller's API version goes. These are pure functions.
 */
#ifndef SHIM_OFI_MR_ATTR_H
#define SHIM_OFI_MR_ATTR_H

#include "shim/ofi/wrapper.h"

struct latest_attr {
    const struct iovec *mr_iov;
    size_t iov_count;
    uint64_t access, offset, requested_key;
    void *context;
    size_t auth_key_size; /* From 1.5. */
    uint8_t *auth_key;
    enum fi_hmem_iface iface; /* With FI_HMEM. */
    union {
        uint64_t reserved;
        int cuda;
    } device;
    void *hmem_data;     /* From 1.19. */
    size_t page_size;    /* From 1.22. */
    const void *base_mr; /* From 2.0. */
    size_t sub_mr_cnt;
    uint64_t room[6];
} __attribute__((may_alias));

_Static_assert(offsetof(struct latest_attr, device) == offsetof(struct fi_mr_attr, device), "same layout");

/* `ours` must start as zeroes. */
static inline void attr_copy(const struct fabric_domain *wrapper, const struct latest_attr *theirs,
                             struct latest_attr *ours)
{
    memcpy(ours, theirs, offsetof(struct latest_attr, auth_key_size));
    if (wrapper->api_version >= FI_VERSION(1, 5)) {
        ours->auth_key_size = theirs->auth_key_size;
        ours->auth_key = theirs->auth_key;
    }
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

/* Whether a caller's attributes say no more than fi_mr_reg could. */
static inline bool attr_is_ordinary(const struct fabric_domain *wrapper, const struct latest_attr *attr)
{
    const uint32_t version = wrapper->api_version;

    if (attr->iov_count != 1 || !attr->mr_iov || attr->offset)
        return false;
    if (version >= FI_VERSION(1, 5) && attr->auth_key_size)
        return false;
    if (wrapper->has_hmem && attr->iface != FI_HMEM_SYSTEM)
        return false;
    if (version >= FI_VERSION(1, 19) && attr->hmem_data)
        return false;
    if (version >= FI_VERSION(1, 22) && attr->page_size)
        return false;
    return version < FI_VERSION(2, 0) || (!attr->base_mr && !attr->sub_mr_cnt);
}

#endif

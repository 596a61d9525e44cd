/*
 * The same three calls as shim/ofi/mr.h, but these first try for a hit that takes no lock. Program context.
 */
#ifndef SHIM_OFI_HIT_H
#define SHIM_OFI_HIT_H

#include "base/compiler.h"

#include <rdma/fi_domain.h>

int hit_reg(struct fid *fid, const void *buffer, size_t length, uint64_t access, uint64_t offset,
            uint64_t key, uint64_t flags, struct fid_mr **result, void *context);
int hit_regv(struct fid *fid, const struct iovec *iov, size_t count, uint64_t access, uint64_t offset,
             uint64_t key, uint64_t flags, struct fid_mr **result, void *context);
int hit_regattr(struct fid *fid, const struct fi_mr_attr *attr, uint64_t flags, struct fid_mr **result);

#endif

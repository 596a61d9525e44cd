/*
 * fi_mr_reg, fi_mr_regv and fi_mr_regattr in full. Each call is translated into a struct call for shim/core/.
 * This module owns no state and takes no lock of its own. Program context.
 */
#ifndef SHIM_OFI_MR_H
#define SHIM_OFI_MR_H

#include <rdma/fi_domain.h>

int mr_reg(struct fid *fid, const void *buffer, size_t length, uint64_t access, uint64_t offset, uint64_t key,
           uint64_t flags, struct fid_mr **result, void *context);
int mr_regv(struct fid *fid, const struct iovec *iov, size_t count, uint64_t access, uint64_t offset,
            uint64_t key, uint64_t flags, struct fid_mr **result, void *context);
int mr_regattr(struct fid *fid, const struct fi_mr_attr *attr, uint64_t flags, struct fid_mr **result);

#endif

/*
 * The same three calls as shim/ofi/mr.h, but these first try for a hit that takes no lock. Program context.
 */
#ifndef SHIM_OFI_HIT_H
#define SHIM_OFI_HIT_H

#include "shim/ofi/wrapper.h"

typedef __typeof__(*((struct fi_ops_mr *)0)->reg) reg_function;

/* fi_mr_reg has a version for each kind of domain, so its commonest hit tests nothing but the request. */
reg_function *hit_reg_for(const struct domain *domain);
int hit_regv(struct fid *fid, const struct iovec *iov, size_t count, uint64_t access, uint64_t offset,
             uint64_t key, uint64_t flags, struct fid_mr **result, void *context);
int hit_regattr(struct fid *fid, const struct fi_mr_attr *attr, uint64_t flags, struct fid_mr **result);

#endif

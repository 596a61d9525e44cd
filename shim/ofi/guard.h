/*
 * A guarded domain is one whose provider's own cache is in use, with fimrc as its monitor. This module has
 * its dead regions unpinned, and stops parking once the program has had a remote key from that cache, whose
 * regions have every right. It takes `unpin_lock` and the loader's lock. Program context.
 */
#ifndef SHIM_OFI_GUARD_H
#define SHIM_OFI_GUARD_H

#include "shim/ofi/domain.h"
#include "shim/ofi/wrapper.h"

/* Call this once the domain's tables are in place, and only if it is guarded. */
void guard_start(struct fabric_domain *wrapper, struct fid_domain *domain, const struct fi_info *info,
                 const struct domain_facts *facts);

/* The fi_mr_regattr that guard_start() installs. It is declared here only so that it can be recognised. */
int guarded_regattr(struct fid *fid, const struct fi_mr_attr *attr, uint64_t flags, struct fid_mr **result);

#endif

/*
 * The regions that the program is given. Each is the provider's own, with a table of ours in `fid.ops`. This
 * module takes only the table's lock. Program context.
 */
#ifndef SHIM_OFI_REGION_H
#define SHIM_OFI_REGION_H

#include "shim/ofi/wrapper.h"

#include <rdma/fi_domain.h>

/* Makes the region's calls come to the entry. Returns false if its table cannot be replaced. */
bool region_wrap(struct fid_mr *mr, struct entry *entry, enum closer closer);
void region_unwrap(struct fid_mr *mr, const struct entry *entry);
/*
 * A provider with a cache that we do not know of may return a region that is ours already. In that case this
 * turns the provider's reference into one of the table's, and returns true.
 */
bool region_claim_if_ours(struct fid_mr *mr);
int region_close_for_real(const struct partition *partition, struct entry *entry);
/* Makes the close of a region that is not cached also close the domain's invalid entries. */
void region_wrap_uncached(struct fid_mr *mr, struct fabric_domain *wrapper);
/* Makes the region's close come to observe_release(). */
void region_observe(struct fid_mr *mr);

#endif

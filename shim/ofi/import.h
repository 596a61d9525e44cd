/*
 * Our place as libfabric's imported memory monitor, of which there is only one. A program may want that place
 * too, as Open MPI does. Its monitor is then our guest: ours is imported instead and forwards every call in
 * both directions, so that nothing differs until import_take_over().
 *
 * `import_lock` guards the import and is taken before libfabric's locks. Its holder takes none of ours. A
 * copy of libfabric is known by its fi_open. Program context, unless a function says otherwise.
 */
#ifndef SHIM_OFI_IMPORT_H
#define SHIM_OFI_IMPORT_H

#include "base/range.h"

#include <rdma/fi_ext.h>

typedef __typeof__(fi_open) open_function;

/* Stands in for the program's fi_import_fid. Returns false if the call should go to libfabric as it is. */
bool import_for_guest(open_function *libfabric, struct fid_mem_monitor *guest, int *result);

/*
 * Makes these two functions the monitor's, for good, and keeps libfabric loaded. The guest's events then
 * invalidate entries. Returns false if another monitor is in use already. It may be called again.
 */
bool import_take_over(open_function *libfabric, const struct fi_ops_mem_monitor *answers);
/* Whether we have taken over in this copy of libfabric, and some cache is using us now. It takes no lock. */
bool import_is_in_use(open_function *libfabric);
/* Makes every cache drop what overlaps the range. It takes libfabric's locks, and not `import_lock`. */
void import_notify(struct range range);

/* The guest's answers, which are yes if there is none. These are for the functions in `answers`. */
int guest_subscribe(const void *start, size_t size);
bool guest_says_valid(const void *start, size_t size);

#endif

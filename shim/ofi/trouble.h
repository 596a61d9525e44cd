/*
 * Watches the domain that the program opened, so that each endpoint, queue and counter that it opens there is
 * watched in turn. Under rxm that is the outer domain, because rxm does not pass a cancel on to the core. The
 * record lives until the domain's close. This module takes the loader's lock. Program context.
 */
#ifndef SHIM_OFI_TROUBLE_H
#define SHIM_OFI_TROUBLE_H

#include "shim/ofi/watched.h"

/*
 * Starts to watch `domain` on behalf of `cached`, and tells `cached` if that has worked. `caller` is the code
 * that opened it. `layered` says that it registers on the domain of `cached`, and is not that domain itself.
 */
void trouble_watch_domain(struct fid_domain *domain, struct domain *cached, bool atomics_unsafe, bool layered,
                          const void *caller);

/* It is set while the program registers on a layered domain, to tell that call from the layer's own. */
extern HIDDEN __thread bool program_is_registering;

#endif

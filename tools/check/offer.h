/* Chooses the provider and the domain on which a worker runs. */
#ifndef TOOLS_CHECK_OFFER_H
#define TOOLS_CHECK_OFFER_H

#include "tools/check/settings.h"

#include <rdma/fabric.h>

/* Loads libfabric, and returns the first offer that suits. Ends the worker if there is none. */
struct fi_info *offer_choose(const struct settings *settings);
/* Whether the provider, or the core of a stack such as "tcp;ofi_rxm", sends through sockets. */
bool uses_sockets(const char *provider);

#endif

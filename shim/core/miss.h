/*
 * From a request that missed to a real registration, which enters the table if it may. This module owns no
 * state, and holds no lock while it calls the provider. Program context, with cancellation off.
 */
#ifndef SHIM_CORE_MISS_H
#define SHIM_CORE_MISS_H

#include "shim/core/call.h"

/* Returns 0 or -errno. */
int miss_serve(struct call *call, const struct miss *miss);

#endif

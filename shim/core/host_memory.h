/* Ordinary memory, which hooks/ watches. This module owns no state and takes only the hooks' locks. */
#ifndef SHIM_CORE_HOST_MEMORY_H
#define SHIM_CORE_HOST_MEMORY_H

#include "shim/core/memory.h"

extern HIDDEN const struct memory_kind host_memory;

#endif

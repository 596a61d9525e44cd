/*
 * CUDA memory, whose freeing no hook sees. The driver gives each allocation an id that it never reuses, so an
 * entry is good for as long as its addresses keep their id. The driver is loaded on demand.
 *
 * `allocations_lock` guards the list of allocations that have entries. Its holder calls the driver, but waits
 * for no other lock of ours. Program context.
 */
#ifndef SHIM_CORE_CUDA_H
#define SHIM_CORE_CUDA_H

#include "shim/core/memory.h"

extern HIDDEN const struct memory_kind cuda_memory;

#endif

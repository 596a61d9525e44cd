/* libunwind, loaded on demand, and a stack to run it on. The caller holds `sites_lock`. Program context. */
#ifndef SHIM_CORE_UNWIND_H
#define SHIM_CORE_UNWIND_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* This one needs no lock, and takes the loader's. Only the first call tries, and only that one can fail. */
bool unwind_load(void);
bool unwind_ready(void);

/* libunwind needs far more stack than a miss may take. A trace from `action` continues into our caller. */
void unwind_on_own_stack(void (*action)(void));

/* These two only within such an action. */
size_t unwind_trace(void **addresses, size_t most);
/* Leaves the name empty unless a symbol starts where the function around `address` does. */
void unwind_name(uintptr_t address, char *name, size_t size);

#endif

/* libunwind, loaded on demand, and a stack to run it on. Program context, one caller at a time. */
#ifndef SHIM_REPORT_UNWIND_H
#define SHIM_REPORT_UNWIND_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Takes the loader's lock, so hold none. Only the first call tries, and only that one can return false. */
bool unwind_load(void);
bool unwind_ready(void);

/* libunwind needs far more stack than a miss may take. A trace from `action` continues into our caller. */
void unwind_on_own_stack(void (*action)(void));

/* These two only within such an action. */
size_t unwind_trace(void **addresses, size_t most);
/* Leaves the name empty unless a symbol starts where the function around `address` does. */
void unwind_name(uintptr_t address, char *name, size_t size);

#endif

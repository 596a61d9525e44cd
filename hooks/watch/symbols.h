/*
 * Finds a function in the libraries that were loaded after fimrc, by reading their symbol tables. dlsym
 * cannot do this for the interposers, for two reasons:
 *
 *   - It allocates when it fails, and before glibc 2.34 when it succeeds too. The first hook may be called
 *     from inside an allocator's start-up, which then waits for itself.
 *   - It skips every version but the default one. libc_malloc_debug.so has no default versions, and yet a
 *     program's calls bind to it.
 *
 * This module owns no state, takes no lock and calls nothing. It walks the loader's list unguarded, so it is
 * for start-up, before any library can be unloaded.
 */
#ifndef HOOKS_WATCH_SYMBOLS_H
#define HOOKS_WATCH_SYMBOLS_H

#include <stdbool.h>
#include <stdint.h>

/*
 * Returns false if the loader has to be asked after all: when fimrc does not come before libc, as after a
 * dlopen, or when the function is an indirect one. Otherwise `*address` is the first definition, or NULL.
 */
bool symbols_find_next(const char *name, void **address);
/* Whether the program or an earlier preload defines the name, or may. This is not only for start-up. */
bool symbols_defined_ahead(const char *name);
/*
 * Whether the object with this load address and dynamic section defines the name. This is not only for
 * start-up.
 */
bool symbols_object_defines(uintptr_t base, const void *dynamic, const char *name);

#endif

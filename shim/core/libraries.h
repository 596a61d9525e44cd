/*
 * Finds the program's own copies of libfabric and libibverbs, which fimrc does not link. This module owns no
 * state. It takes the loader's lock, so the caller must hold none of ours. Program context.
 */
#ifndef SHIM_CORE_LIBRARIES_H
#define SHIM_CORE_LIBRARIES_H

#include "base/range.h"

/* Returns the definition that `caller` would have reached without fimrc, or NULL. */
void *library_next(const char *symbol, const char *soname, const void *caller);
/* Returns the definition in the object at this address or in its dependencies, or NULL. */
void *library_symbol(const void *address, const char *symbol);
/* Returns a dlopen handle that keeps the object at this address loaded, or NULL. */
void *library_hold(const void *address);
/* Returns the addresses of the loaded object that holds this one, or an empty range. */
struct range library_extent(const void *address);
/* Whether the object that holds this address has the string among its constants. */
bool library_has_text(const void *address, const char *text);
/* Whether the address lies in libfabric or in one of its providers. */
bool library_is_libfabric(const void *address);
/* The same for the path of a loaded object. This one takes no lock. */
bool library_path_is_libfabric(const char *path);

#endif

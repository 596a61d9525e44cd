/* Finding the program's own copies of libfabric and libibverbs, which fimrc does not link. Program context.
 */
#ifndef SHIM_LIBRARIES_H
#define SHIM_LIBRARIES_H

#include <stdbool.h>

/* The definition that `caller` would have reached without fimrc, or NULL. */
void *library_next(const char *symbol, const char *soname, const void *caller);
/* A dlopen handle that keeps the object at this address loaded, or NULL. */
void *library_hold(const void *address);
/* Whether the address lies in libfabric or in one of its providers. */
bool library_is_libfabric(const void *address);

#endif

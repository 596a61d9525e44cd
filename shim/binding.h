/* Whether the loader has bound some object's calls around the preload, as RTLD_DEEPBIND does. Program
 * context. */
#ifndef SHIM_BINDING_H
#define SHIM_BINDING_H

#include <stdbool.h>

/* `libfabric` is any address in it. */
bool binding_skips_us(const void *libfabric);

#endif

/* libfabric for the subcommands that need it. It is loaded on demand, so that the others run without it. */
#ifndef TOOLS_LIBFABRIC_H
#define TOOLS_LIBFABRIC_H

#include <dlfcn.h>
#include <stddef.h>

/* Looks a function up in the global scope, where the preload comes first, as it does for a linked program. */
#define FABRIC(function) ((__typeof__(&(function)))dlsym(RTLD_DEFAULT, #function))

/* Returns NULL, or why libfabric cannot be loaded. */
static inline const char *libfabric_load(void)
{
    return dlopen("libfabric.so.1", RTLD_NOW | RTLD_GLOBAL) ? NULL : dlerror();
}

#endif

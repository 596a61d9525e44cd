#include "shim/libraries.h"

#include <dlfcn.h>
#include <stddef.h>
#include <string.h>

static const char *path_of(const void *address)
{
    Dl_info object;
    return dladdr(address, &object) ? object.dli_fname : NULL;
}

static void *hold(const char *path)
{
    void *handle = path ? dlopen(path, RTLD_LAZY | RTLD_NOLOAD) : NULL;
    if (!handle)
        dlerror();
    return handle;
}

void *library_hold(const void *address)
{
    return hold(path_of(address));
}

/* Searches an object and its dependencies. The program's own scope would lead back to us. */
static void *search(void *handle, const char *symbol)
{
    void *found = handle ? dlsym(handle, symbol) : NULL;

    if (handle)
        dlclose(handle);
    return found && path_of(found) != path_of((void *)library_next) ? found : NULL;
}

void *library_next(const char *symbol, const char *soname, const void *caller)
{
    void *found = dlsym(RTLD_NEXT, symbol);

    /* Under an RTLD_LOCAL plugin the library is in the plugin's scope alone, and may have been renamed. */
    if (!found)
        found = search(library_hold(caller), symbol);
    if (!found)
        found = search(hold(soname), symbol);
    dlerror();
    return found;
}

bool library_is_libfabric(const void *address)
{
    const char *path = path_of(address), *slash = path ? strrchr(path, '/') : NULL;
    const char *name = slash ? slash + 1 : path;

    return name && (strncmp(name, "libfabric.so", strlen("libfabric.so")) == 0 ||
                    strncmp(name, "libfabric-", strlen("libfabric-")) == 0 || strstr(name, "-fi.so"));
}

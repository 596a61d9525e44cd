#include "shim/core/libraries.h"

#include <dlfcn.h>
#include <link.h>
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

/* Searches an object and its dependencies, and closes the handle. The program's scope leads back to us. */
static void *search(void *handle, const char *symbol)
{
    if (!handle)
        return NULL;

    void *found = dlsym(handle, symbol);
    dlclose(handle);
    if (found && path_of(found) == path_of((void *)library_next))
        return NULL;
    return found;
}

void *library_symbol(const void *address, const char *symbol)
{
    void *found = search(library_hold(address), symbol);

    dlerror();
    return found;
}

void *library_next(const char *symbol, const char *soname, const void *caller)
{
    /*
     * Before glibc 2.36, RTLD_NEXT finds a symbol's oldest version, whose arguments may differ. So it serves
     * only to choose the library, whose handle then gives the default version.
     */
    void *found = library_symbol(dlsym(RTLD_NEXT, symbol), symbol);

    /* Under an RTLD_LOCAL plugin the library is in the plugin's scope alone, and may have been renamed. */
    if (!found)
        found = library_symbol(caller, symbol);
    if (!found)
        found = search(hold(soname), symbol);
    dlerror();
    return found;
}

/* `extent` starts as the one byte that is sought. */
static int widen_to_object(struct dl_phdr_info *object, size_t size, void *extent)
{
    struct range loaded = {UINTPTR_MAX, 0};

    (void)size;
    for (size_t i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
        const uintptr_t start = object->dlpi_addr + segment->p_vaddr;

        if (segment->p_type == PT_LOAD)
            loaded = range_hull(loaded, (struct range){start, start + segment->p_memsz});
    }
    if (!range_covers(loaded, *(struct range *)extent))
        return false;
    *(struct range *)extent = loaded;
    return true;
}

struct range library_extent(const void *address)
{
    struct range extent = {(uintptr_t)address, (uintptr_t)address + 1};

    return dl_iterate_phdr(widen_to_object, &extent) ? extent : (struct range){0, 0};
}

struct text_search {
    struct range object;
    const char *text;
};

static int search_constants(struct dl_phdr_info *object, size_t size, void *argument)
{
    const struct text_search *search = argument;

    (void)size;
    for (size_t i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
        const uintptr_t start = object->dlpi_addr + segment->p_vaddr;
        const bool is_constant = segment->p_type == PT_LOAD && (segment->p_flags & (PF_R | PF_W)) == PF_R;

        if (is_constant && range_contains(search->object, start) &&
            memmem((const void *)start, segment->p_filesz, search->text, strlen(search->text)))
            return true;
    }
    return false;
}

bool library_has_text(const void *address, const char *text)
{
    struct text_search search = {library_extent(address), text};

    return dl_iterate_phdr(search_constants, &search);
}

static bool starts_with(const char *string, const char *prefix)
{
    return strncmp(string, prefix, strlen(prefix)) == 0;
}

bool library_path_is_libfabric(const char *path)
{
    const char *name = basename(path);

    return starts_with(name, "libfabric.so") || starts_with(name, "libfabric-") || strstr(name, "-fi.so");
}

bool library_is_libfabric(const void *address)
{
    const char *path = path_of(address);

    return path && library_path_is_libfabric(path);
}

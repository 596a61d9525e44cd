#include "shim/ofi/binding.h"

#include "base/compiler.h"
#include "shim/core/libraries.h"

#include <dlfcn.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>

/* A lazy object may have bound nothing yet but the fi_fabric that it is calling now. */
static const char *const telling_names[] = {"fi_fabric", "malloc", "calloc", "free"};

struct object {
    uintptr_t base;
    const ElfW(Dyn) * dynamic;
};

static uintptr_t value_of(const struct object *object, ElfW(Sxword) tag)
{
    for (const ElfW(Dyn) *item = object->dynamic; item->d_tag != DT_NULL; item++)
        if (item->d_tag == tag)
            return item->d_un.d_val;
    return 0;
}

/* The loader relocates a dynamic section only if that is writable. */
static const void *table_of(const struct object *object, ElfW(Sxword) tag)
{
    const uintptr_t address = value_of(object, tag);
    return (const void *)(address && address < object->base ? object->base + address : address);
}

static bool binds_to(const struct object *object, ElfW(Sxword) tag, ElfW(Sxword) size_tag,
                     void *const *behind)
{
    const ElfW(Rela) *relocations = table_of(object, tag);
    const ElfW(Sym) *symbols = table_of(object, DT_SYMTAB);
    const char *names = table_of(object, DT_STRTAB);
    const size_t count =
        relocations && symbols && names ? value_of(object, size_tag) / sizeof *relocations : 0;

    for (size_t i = 0; i < count; i++) {
        const size_t symbol = ELF64_R_SYM(relocations[i].r_info);
        for (size_t n = 0; symbol && n < COUNT_OF(telling_names); n++)
            if (behind[n] && strcmp(names + symbols[symbol].st_name, telling_names[n]) == 0 &&
                memcmp((const void *)(object->base + relocations[i].r_offset), &behind[n], sizeof *behind) ==
                    0)
                return true;
    }
    return false;
}

/* Returns false if the object has no dynamic section. */
static bool find_dynamic(const struct dl_phdr_info *info, struct object *object)
{
    for (size_t i = 0; i < info->dlpi_phnum; i++) {
        if (info->dlpi_phdr[i].p_type == PT_DYNAMIC) {
            *object = (struct object){info->dlpi_addr,
                                      (const void *)(info->dlpi_addr + info->dlpi_phdr[i].p_vaddr)};
            return true;
        }
    }
    return false;
}

static int inspect(struct dl_phdr_info *info, size_t size, void *behind)
{
    struct object object;

    (void)size;
    if (!find_dynamic(info, &object))
        return false;
    return binds_to(&object, DT_JMPREL, DT_PLTRELSZ, behind) || binds_to(&object, DT_RELA, DT_RELASZ, behind);
}

bool binding_skips_us(const void *libfabric)
{
    void *behind[COUNT_OF(telling_names)];

    for (size_t n = 0; n < COUNT_OF(telling_names); n++)
        behind[n] = library_next(telling_names[n], "libfabric.so.1", libfabric);
    return dl_iterate_phdr(inspect, behind);
}

struct census {
    const void *libfabric; /* An address in it or in a provider, or NULL if none is loaded. */
    bool linked;           /* An object other than a provider links it. */
    bool hook_loaded;
};

static bool links_libfabric(const struct object *object)
{
    const char *names = table_of(object, DT_STRTAB);

    for (const ElfW(Dyn) *item = object->dynamic; names && item->d_tag != DT_NULL; item++)
        if (item->d_tag == DT_NEEDED && library_path_is_libfabric(names + item->d_un.d_val))
            return true;
    return false;
}

static int count_object(struct dl_phdr_info *info, size_t size, void *argument)
{
    struct census *census = argument;
    struct object object;

    (void)size;
    if (!find_dynamic(info, &object))
        return 0;
    if (strstr(info->dlpi_name, "/fimrc-hook/"))
        census->hook_loaded = true;
    else if (library_path_is_libfabric(info->dlpi_name))
        census->libfabric = object.dynamic;
    else if (links_libfabric(&object))
        census->linked = true;
    return 0;
}

bool binding_hides_fabrics(void)
{
    const char *hooks = getenv("FI_HOOK");
    struct census census = {0};

    dl_iterate_phdr(count_object, &census);
    if (!census.libfabric || (census.hook_loaded && hooks && strstr(hooks, "fimrc")))
        return false;
    return !census.linked || binding_skips_us(census.libfabric);
}

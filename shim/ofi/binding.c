#include "shim/ofi/binding.h"

#include "base/compiler.h"
#include "shim/core/libraries.h"

#include <dlfcn.h>
#include <link.h>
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

static int inspect(struct dl_phdr_info *info, size_t size, void *behind)
{
    (void)size;
    for (const ElfW(Phdr) *segment = info->dlpi_phdr; segment < info->dlpi_phdr + info->dlpi_phnum;
         segment++) {
        const struct object object = {info->dlpi_addr, (const void *)(info->dlpi_addr + segment->p_vaddr)};
        if (segment->p_type == PT_DYNAMIC)
            return binds_to(&object, DT_JMPREL, DT_PLTRELSZ, behind) ||
                   binds_to(&object, DT_RELA, DT_RELASZ, behind);
    }
    return false;
}

bool binding_skips_us(const void *libfabric)
{
    void *behind[COUNT_OF(telling_names)];

    for (size_t n = 0; n < COUNT_OF(telling_names); n++)
        behind[n] = library_next(telling_names[n], "libfabric.so.1", libfabric);
    return dl_iterate_phdr(inspect, behind);
}

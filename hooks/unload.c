/* dlclose. The loader unmaps where no interposer sees it, and does not say beforehand what it will unmap. */
#include "hooks/internal.h"

#include <dlfcn.h>
#include <link.h>

static int drop_library_data(struct dl_phdr_info *object, size_t size, void *position)
{
    (void)size;
    if ((*(uint32_t *)position)++ == 0)
        return 0; /* the program itself */
    for (const ElfW(Phdr) *segment = object->dlpi_phdr; segment < object->dlpi_phdr + object->dlpi_phnum;
         segment++) {
        if (segment->p_type == PT_LOAD && (segment->p_flags & PF_W))
            arrival(range_round(object->dlpi_addr + segment->p_vaddr, segment->p_memsz, sys_page_size()));
    }
    return 0;
}

EXPORT int dlclose(void *handle)
{
    if (!next_find())
        return -1;
    if (!hooks_armed)
        return next_calls.dlclose(handle);

    const uint32_t change = cache_change_begin(EVERYTHING);
    uint32_t position = 0;
    dl_iterate_phdr(drop_library_data, &position);
    const int result = next_calls.dlclose(handle);
    kinds_forget(EVERYTHING);
    cache_change_end(change);
    return result;
}

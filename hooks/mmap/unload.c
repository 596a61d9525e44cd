/*
 * The dlclose interposer. The loader unmaps where no interposer sees it, and does not say beforehand what it
 * will unmap. So the entries on the writable data of every library are invalidated.
 *
 * It owns no state and takes only the loader's lock. Nothing in fimrc refers to it, so it has no header.
 */
#include "cache/changes.h"
#include "hooks/mmap/pages.h"
#include "hooks/watch/config.h"
#include "hooks/watch/next.h"
#include "hooks/watch/replaced.h"

#include <dlfcn.h>
#include <link.h>

static int invalidate_library_data(struct dl_phdr_info *object, size_t size, void *argument)
{
    uint32_t *objects_seen = argument;

    (void)size;
    *objects_seen += 1;
    if (*objects_seen == 1) /* The first object is the program itself, which is never unloaded. */
        return 0;
    for (uint32_t i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];

        if (segment->p_type == PT_LOAD && (segment->p_flags & PF_W))
            mapping_replaced(round_to_pages(object->dlpi_addr + segment->p_vaddr, segment->p_memsz));
    }
    return 0;
}

EXPORT int dlclose(void *handle)
{
    uint32_t objects_seen = 0;

    if (!next_find())
        return -1;
    if (!hooks_armed)
        return next_calls.dlclose(handle);

    const uint32_t change = cache_change_begin(EVERYTHING);
    dl_iterate_phdr(invalidate_library_data, &objects_seen);
    const int result = next_calls.dlclose(handle);
    known_mappings_forget(EVERYTHING);
    cache_change_end(change);
    return result;
}

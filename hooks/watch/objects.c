#include "hooks/watch/objects.h"

#include "base/fork.h"
#include "base/syscall.h"

#include <link.h>

static INHERITED uint32_t permanent_count;

static int count_object(struct dl_phdr_info *object, size_t size, void *count)
{
    (void)object;
    (void)size;
    *(uint32_t *)count += 1;
    return 0;
}

void objects_init(void)
{
    uint32_t count = 0;

    dl_iterate_phdr(count_object, &count);
    permanent_count = count;
}

struct data_search {
    uintptr_t address;
    uint32_t objects_passed;
};

static int holds_in_data(struct dl_phdr_info *object, size_t size, void *argument)
{
    struct data_search *search = argument;

    (void)size;
    for (uint32_t i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
        const struct range pages =
            range_round(object->dlpi_addr + segment->p_vaddr, segment->p_filesz, sys_page_size());

        if (segment->p_type == PT_LOAD && (segment->p_flags & PF_W) && range_contains(pages, search->address))
            return 1;
    }
    search->objects_passed++;
    return 0;
}

enum mapping_kind objects_classify(uintptr_t address)
{
    struct data_search search = {.address = address};

    if (!dl_iterate_phdr(holds_in_data, &search))
        return KIND_SHARED;
    return search.objects_passed < permanent_count ? KIND_STATIC_DATA : KIND_PLUGIN_DATA;
}

#include "hooks/watch/objects.h"

#include "base/fork.h"
#include "base/syscall.h"
#include "hooks/watch/symbols.h"
#include "hooks/watch/threads.h"

#include <link.h>
#include <string.h>

typedef int visitor(struct dl_phdr_info *object, size_t size, void *argument);

static INHERITED uint32_t permanent_count;

static INHERITED _Atomic uint32_t walks_under_way;
static INHERITED atomic_bool loader_stays_locked;

static INHERITED atomic_bool go_found;
static INHERITED _Atomic uint64_t threads_at_last_search = UINT64_MAX;

/* Returns whether the visitor ended the walk. */
static bool walk_objects(visitor *visit, void *argument)
{
    if (loader_stays_locked)
        return false;
    walks_under_way++;
    const int result = dl_iterate_phdr(visit, argument);
    walks_under_way--;
    return result != 0;
}

/* glibc does not free that lock in a child. */
static void note_interrupted_walk(void)
{
    if (walks_under_way)
        loader_stays_locked = true;
}
AFTER_FORK(note_interrupted_walk);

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

    walk_objects(count_object, &count);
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

    if (!walk_objects(holds_in_data, &search))
        return KIND_SHARED;
    return search.objects_passed < permanent_count ? KIND_STATIC_DATA : KIND_PLUGIN_DATA;
}

static bool has_go_note(const char *notes, size_t size, size_t alignment)
{
    static const char owner[4] = "Go";

    for (size_t offset = 0; offset + sizeof(ElfW(Nhdr)) + sizeof owner <= size;) {
        const ElfW(Nhdr) *note = (const void *)(notes + offset);

        if (note->n_namesz == sizeof owner && memcmp(note + 1, owner, sizeof owner) == 0)
            return true;
        offset = range_round(0, offset + sizeof *note + note->n_namesz, alignment).end;
        offset = range_round(0, offset + note->n_descsz, alignment).end;
    }
    return false;
}

/* The note holds Go's build id, which a build may leave out. An archive of Go code exports no such symbol. */
static int contains_go(struct dl_phdr_info *object, size_t size, void *unused)
{
    (void)size;
    (void)unused;
    for (uint32_t i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
        const char *start = (const char *)(object->dlpi_addr + segment->p_vaddr);

        if (segment->p_type == PT_NOTE && has_go_note(start, segment->p_memsz, segment->p_align == 8 ? 8 : 4))
            return 1;
        if (segment->p_type == PT_DYNAMIC &&
            symbols_object_defines(object->dlpi_addr, start, "_cgo_topofstack"))
            return 1;
    }
    return 0;
}

/* Go starts a thread as it is loaded, so the search is repeated only after a new one. */
bool objects_bypass_libc(void)
{
    const uint64_t threads = threads_created();

    if (!go_found && threads_at_last_search != threads) {
        if (walk_objects(contains_go, NULL))
            go_found = true;
        threads_at_last_search = threads;
    }
    return go_found;
}

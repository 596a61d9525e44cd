#include "hooks/watch/selftest.h"

#include "base/fork.h"
#include "base/service_arena.h"
#include "base/side_heap.h"
#include "cache/invalidate.h"
#include "hooks/watch/next.h"

#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <stdlib.h>
#include <sys/mman.h>

__thread void *volatile selftest_target;
__thread volatile bool selftest_arrived;

#define NOTES_FOR(name)                                                                                      \
    name ": a block that C++ deletes stays registered until it is purged",                                   \
        name " is ahead of fimrc: a freed block stays registered until it is purged"

/* These allocators give memory back through the mapping calls, so missing their free is safe. */
static const struct known_allocator {
    const char *symbol; /* Only this allocator defines it. */
    const char *note_if_behind, *note_if_ahead;
} known_allocators[] = {
    {"mallctl", NOTES_FOR("jemalloc")},
    {"tc_malloc", NOTES_FOR("tcmalloc")},
    {"mi_malloc", NOTES_FOR("mimalloc")},
};

static INHERITED atomic_bool free_seen;
static INHERITED atomic_bool delete_hidden; /* The allocator has an operator delete that goes around free. */
static INHERITED atomic_bool purges_seen;   /* The allocator is one of `known_allocators`. */
static INHERITED atomic_bool mapping_calls_seen;
static INHERITED atomic_bool mapping_calls_ever_missed;
static INHERITED _Atomic(const char *) allocator_note = ""; /* It is empty until the first test. */

static bool free_arrives(void)
{
    /* The pointers are volatile, or the compiler would drop both calls. */
    void *(*volatile allocate)(size_t) = malloc;
    void (*volatile release)(void *) = free;

    selftest_arrived = false;
    selftest_target = allocate(SELFTEST_BLOCK_SIZE);
    release(selftest_target);
    selftest_target = NULL;
    return selftest_arrived;
}

static const struct known_allocator *find_known_allocator(const void *its_free)
{
    const struct known_allocator *found = NULL;

    for (size_t i = 0; i < COUNT_OF(known_allocators); i++) {
        const void *symbol = dlsym(RTLD_DEFAULT, known_allocators[i].symbol);

        if (!symbol)
            dlerror(); /* Otherwise the program would find our failure there. */
        if (same_object(symbol, its_free))
            found = &known_allocators[i];
    }
    return found;
}

/* Our free is reached, and forwards to the allocator. Returns the note for reports. */
static const char *identify_allocator_behind(void)
{
    if (next_allocator.is_glibc)
        return "glibc";

    const struct known_allocator *known = find_known_allocator((void *)next_allocator.free);
    if (known) {
        purges_seen = true;
        return known->note_if_behind;
    }
    if (!same_object(next_symbol("_ZdlPv"), (void *)next_allocator.free))
        return "an unknown allocator";
    delete_hidden = true;
    return "an unknown allocator, whose operator delete goes around fimrc";
}

/* The allocator's free comes before ours in the search order. Returns the note for reports. */
static const char *identify_allocator_ahead(void)
{
    const struct known_allocator *known = find_known_allocator(dlsym(RTLD_DEFAULT, "free"));

    if (!known)
        return "an unknown allocator hides free";
    purges_seen = true;
    return known->note_if_ahead;
}

static bool take_arrival(void)
{
    const bool arrived = selftest_arrived;

    selftest_arrived = false;
    return arrived;
}

static bool mapping_calls_arrive(void)
{
    void *const nowhere = (void *)SELFTEST_ADDRESS;
    bool all_arrived = true;

    selftest_target = nowhere;
    selftest_arrived = false;
    munmap(nowhere, 0);
    all_arrived &= take_arrival();
    madvise(nowhere, 0, MADV_DONTNEED);
    all_arrived &= take_arrival();
    mremap(nowhere, 0, 0, 0);
    all_arrived &= take_arrival();
    (void)mmap(nowhere, 0, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
    all_arrived &= take_arrival();
    selftest_target = NULL;
    return all_arrived;
}

void selftest_distrust(void)
{
    if (!atomic_exchange(&mapping_calls_ever_missed, true))
        cache_invalidate(EVERYTHING, CAUSE_FLUSHED);
}

/* A library that redirects calls by rewriting GOTs, as UCX's reloc mode does, first makes ours writable. */
void selftest_note_writable(struct range range)
{
    extern const HIDDEN ElfW(Ehdr) __ehdr_start;
    const uintptr_t base = (uintptr_t)&__ehdr_start;
    const ElfW(Phdr) *segments = (const void *)(base + __ehdr_start.e_phoff);

    for (uint32_t i = 0; i < __ehdr_start.e_phnum; i++) {
        const uintptr_t start = base + segments[i].p_vaddr;
        const struct range segment = {start, start + segments[i].p_memsz};

        if (segments[i].p_type == PT_GNU_RELRO && range_overlaps(range, segment))
            selftest_distrust();
    }
}

void selftest_mapping_calls(void)
{
    const int saved_errno = errno;

    if (mapping_calls_ever_missed)
        return;
    if (mapping_calls_arrive())
        mapping_calls_seen = true;
    else
        selftest_distrust();
    errno = saved_errno;
}

void selftest_run(void)
{
    const int saved_errno = errno;
    const bool first_run = *allocator_note == '\0';
    const bool arrives = free_arrives();
    const bool free_was_lost = free_seen && !arrives;

    service_arena_set_glibc(arrives && next_allocator.is_glibc);
    side_heap_set_usable(arrives);

    if (first_run || free_was_lost) {
        free_seen = arrives;
        allocator_note = arrives ? identify_allocator_behind() : identify_allocator_ahead();
        cache_invalidate(EVERYTHING, CAUSE_FLUSHED);
    }
    selftest_mapping_calls();
    errno = saved_errno;
}

bool selftest_sees_free(void)
{
    return load_relaxed(free_seen);
}

bool selftest_sees_everything(void)
{
    const bool allocator_seen = purges_seen || (free_seen && !delete_hidden);

    return mapping_calls_seen && !mapping_calls_ever_missed && allocator_seen;
}

struct layer_status selftest_allocator_status(void)
{
    return (struct layer_status){free_seen, allocator_note};
}

struct layer_status selftest_mapping_calls_status(void)
{
    if (mapping_calls_ever_missed)
        return (struct layer_status){false, "another library takes the calls before they reach fimrc"};
    return (struct layer_status){mapping_calls_seen, ""};
}

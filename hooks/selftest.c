/*
 * Whether calls reach the interposers. Each probe goes through this library's own GOT, as a linked caller's
 * does: dlsym would skip our hidden versions, and would not show a GOT that a neighbour has rewritten.
 */
#include "hooks/internal.h"

#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <stdlib.h>
#include <sys/mman.h>

__thread volatile bool probe_arrived;
__thread void *volatile probe_block;

/* These give memory back through the mapping calls, so those alone keep us from going stale. */
static const struct {
    const char *symbol, *behind, *ahead;
} allocators[] = {
    {"mallctl", "jemalloc", "jemalloc is ahead of fimrc: a freed block stays registered until it is purged"},
    {"tc_malloc", "tcmalloc",
     "tcmalloc is ahead of fimrc: a freed block stays registered until it is purged"},
    {"mi_malloc", "mimalloc",
     "mimalloc is ahead of fimrc: a freed block stays registered until it is purged"},
};

static atomic_bool free_seen, purges_seen, calls_seen, calls_ever_missed;
static _Atomic(const char *) allocator_note_text = "";

/* The compiler must not know these, or it would drop the calls. */
static bool free_arrives(void)
{
    void *(*volatile allocate)(size_t) = malloc;
    void (*volatile release)(void *) = free;

    probe_arrived = false;
    probe_block = allocate(PROBE_SIZE);
    release(probe_block);
    probe_block = NULL;
    return probe_arrived;
}

static void identify_allocator(void)
{
    const void *in_use = free_seen ? (void *)next_allocator.free : dlsym(RTLD_DEFAULT, "free");
    const char *note = !free_seen                ? "an unknown allocator hides free"
                       : next_allocator.is_glibc ? "glibc"
                                                 : "an unknown allocator";

    for (size_t i = 0; i < COUNT_OF(allocators) && !(free_seen && next_allocator.is_glibc); i++) {
        const void *symbol = dlsym(RTLD_DEFAULT, allocators[i].symbol);
        if (!symbol)
            dlerror();
        if (same_object(symbol, in_use)) {
            note = free_seen ? allocators[i].behind : allocators[i].ahead;
            purges_seen = true;
        }
    }
    allocator_note_text = note;
}

static bool arrived(void)
{
    const bool was = probe_arrived;
    probe_arrived = false;
    return was;
}

static bool mapping_calls_arrive(void)
{
    void *const nowhere = (void *)PROBE_ADDRESS;
    bool all = true;

    probe_block = nowhere;
    arrived();
    munmap(nowhere, 0);
    all &= arrived();
    madvise(nowhere, 0, MADV_DONTNEED);
    all &= arrived();
    mremap(nowhere, 0, 0, 0);
    all &= arrived();
    (void)mmap(nowhere, 0, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
    all &= arrived();
    probe_block = NULL;
    return all;
}

void hooks_distrust(void)
{
    if (!atomic_exchange(&calls_ever_missed, true))
        cache_invalidate(EVERYTHING, CAUSE_FLUSHED);
}

/* A library that redirects calls by rewriting GOTs, as UCX's reloc mode does, must first make ours writable.
 */
void selftest_note_writable(struct range range)
{
    extern const HIDDEN ElfW(Ehdr) __ehdr_start;
    const uintptr_t base = (uintptr_t)&__ehdr_start;
    const ElfW(Phdr) *segments = (const void *)(base + __ehdr_start.e_phoff);

    for (const ElfW(Phdr) *segment = segments; segment < segments + __ehdr_start.e_phnum; segment++)
        if (segment->p_type == PT_GNU_RELRO &&
            range_overlaps(
                range, (struct range){base + segment->p_vaddr, base + segment->p_vaddr + segment->p_memsz}))
            hooks_distrust();
}

void selftest_mapping_calls(void)
{
    const int saved_errno = errno;

    if (calls_ever_missed)
        return;
    if (mapping_calls_arrive())
        calls_seen = true;
    else
        hooks_distrust();
    errno = saved_errno;
}

void hooks_self_test(void)
{
    const int saved_errno = errno;
    const bool first = !*allocator_note_text, arrives = free_arrives();

    if (first || (free_seen && !arrives)) {
        free_seen = arrives;
        identify_allocator();
        cache_invalidate(EVERYTHING, CAUSE_FLUSHED);
    }
    selftest_mapping_calls();
    errno = saved_errno;
}

bool hooks_see_free(void)
{
    return peek(free_seen);
}

bool hooks_see_everything(void)
{
    return calls_seen && !calls_ever_missed && (free_seen || purges_seen);
}

struct layer_status allocator_status(void)
{
    return (struct layer_status){free_seen, allocator_note_text};
}

struct layer_status mapping_calls_status(void)
{
    return (struct layer_status){calls_seen && !calls_ever_missed,
                                 calls_ever_missed ? "another library takes the calls before they reach fimrc"
                                                   : ""};
}

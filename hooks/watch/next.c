#include "hooks/watch/next.h"

#include "base/fork.h"
#include "hooks/watch/checkers.h"
#include "hooks/watch/symbols.h"

#include <dlfcn.h>
#include <errno.h>
#include <gnu/libc-version.h>

extern void (*glibc_free_hook)(void *, const void *) __asm__("__free_hook") __attribute__((weak));

static INHERITED atomic_bool next_known;
INHERITED struct next_calls next_calls;

static void *first_malloc(size_t size)
{
    if (!next_find())
        return NULL;
    return next_allocator.malloc(size);
}

static void first_free(void *block)
{
    if (next_find())
        next_allocator.free(block);
}

static void *first_calloc(size_t count, size_t size)
{
    if (!next_find())
        return NULL;
    return next_allocator.calloc(count, size);
}

static void *first_realloc(void *block, size_t size)
{
    if (!next_find())
        return NULL;
    return next_allocator.realloc(block, size);
}

INHERITED struct next_allocator next_allocator = {
    .malloc = first_malloc,
    .free = first_free,
    .calloc = first_calloc,
    .realloc = first_realloc,
};

void *next_symbol(const char *name)
{
    void *symbol = dlsym(RTLD_NEXT, name);

    if (!symbol)
        dlerror(); /* Otherwise the program would find our failure there. */
    return symbol;
}

bool same_object(const void *one, const void *other)
{
    Dl_info first, second;

    if (!one || !other || !dladdr(one, &first) || !dladdr(other, &second))
        return false;
    return first.dli_fbase == second.dli_fbase;
}

void *next_definition(const char *name)
{
    void *address;

    if (symbols_find_next(name, &address))
        return address;
    return next_symbol(name);
}

#define FIND(table, name) ((table).name = next_definition(#name))

static void find_allocator(void)
{
    FIND(next_allocator, free);
    FIND(next_allocator, malloc);
    FIND(next_allocator, calloc);
    FIND(next_allocator, realloc);
    FIND(next_allocator, memalign);
    FIND(next_allocator, aligned_alloc);
    FIND(next_allocator, posix_memalign);
    FIND(next_allocator, valloc);
    FIND(next_allocator, pvalloc);
    FIND(next_allocator, malloc_trim);
}

static void find_calls(void)
{
    FIND(next_calls, syscall);
    FIND(next_calls, mmap);
    FIND(next_calls, mmap64);
    FIND(next_calls, munmap);
    FIND(next_calls, mremap);
    FIND(next_calls, madvise);
    FIND(next_calls, posix_madvise);
    FIND(next_calls, process_madvise);
    FIND(next_calls, mprotect);
    FIND(next_calls, pkey_mprotect);
    FIND(next_calls, remap_file_pages);
    FIND(next_calls, brk);
    FIND(next_calls, sbrk);
    next_calls.inner_sbrk = next_definition("__sbrk");
    FIND(next_calls, shmat);
    FIND(next_calls, shmdt);
    FIND(next_calls, mlockall);
    FIND(next_calls, prctl);
    FIND(next_calls, dlclose);
    FIND(next_calls, pthread_create);
}

/* Threads that race here store the same values. */
bool next_find(void)
{
    /* It is volatile because glibc declares that dlsym never calls back into its caller, and yet it does. */
    static __thread volatile bool finding;

    if (likely(next_known))
        return true;
    if (finding)
        return false;

    const int saved_errno = errno;
    finding = true;
    find_allocator();
    find_calls();
    next_known = true;
    finding = false;
    errno = saved_errno;
    return true;
}

void next_identify_allocator(void)
{
    /* The blocks of these two cannot be measured, so the hooks only forward them. */
    if (checker_is_valgrind() || checker_is_mcheck())
        return;

    size_t (*usable_size)(void *) = next_definition("malloc_usable_size");
    size_t (*class_size)(size_t, int) = next_definition("nallocx");
    const bool reaches_glibc = same_object(next_allocator.free, gnu_get_libc_version());

    /* Before 2.34, glibc hands its calls to whoever has set its hooks, as jemalloc and tcmalloc do. */
    if (reaches_glibc && &glibc_free_hook && glibc_free_hook)
        return;
    next_allocator.class_size = same_object(next_allocator.free, class_size) ? class_size : NULL;
    next_allocator.is_glibc = reaches_glibc;

    const bool is_jemalloc = same_object(next_allocator.free, next_definition("mallctl"));
    const bool is_tcmalloc = same_object(next_allocator.free, next_definition("tc_realloc"));
    const bool is_mimalloc = same_object(next_allocator.free, next_definition("mi_realloc"));
    next_allocator.is_known_replacement = is_jemalloc || is_tcmalloc || is_mimalloc;
    next_allocator.destroys_heaps = is_jemalloc || is_mimalloc;
    next_allocator.keeps_half_used = is_tcmalloc || is_mimalloc;
    next_allocator.usable_size = same_object(next_allocator.free, usable_size) ? usable_size : NULL;
}

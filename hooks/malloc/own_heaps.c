#include "hooks/malloc/own_heaps.h"

#include "base/fork.h"
#include "hooks/watch/next.h"

static INHERITED int (*jemalloc_control)(const char *name, void *out, size_t *out_size, void *in,
                                         size_t in_size);
static INHERITED _Atomic unsigned automatic_arenas;

static INHERITED bool is_mimalloc;
static INHERITED void *(*mimalloc_backing_heap)(void);
static INHERITED bool (*mimalloc_heap_contains)(void *heap, const void *block);

static void *allocator_function(const char *name)
{
    void *function = next_definition(name);

    return same_object(next_allocator.free, function) ? function : NULL;
}

void own_heaps_init(void)
{
    jemalloc_control = allocator_function("mallctl");
    is_mimalloc = allocator_function("mi_heap_destroy") != NULL;
    mimalloc_backing_heap = allocator_function("mi_heap_get_backing");
    mimalloc_heap_contains = allocator_function("mi_heap_contains_block");
}

/* The arenas that jemalloc makes by itself come first. The last of them is for oversize blocks, if any is. */
static unsigned count_automatic_arenas(void)
{
    unsigned ordinary = 0;
    size_t oversize_threshold = 0;

    jemalloc_control("opt.narenas", &ordinary, &(size_t){sizeof ordinary}, NULL, 0);
    jemalloc_control("opt.oversize_threshold", &oversize_threshold, &(size_t){sizeof oversize_threshold},
                     NULL, 0);
    return ordinary + (oversize_threshold != 0);
}

static bool is_in_automatic_arena(void *block)
{
    unsigned arena;

    if (!automatic_arenas)
        automatic_arenas = count_automatic_arenas();
    return jemalloc_control("arenas.lookup", &arena, &(size_t){sizeof arena}, &block, sizeof block) == 0 &&
           arena < automatic_arenas;
}

/* Each thread has one heap that cannot be destroyed, but there is no way to ask about another thread's. */
static bool is_in_backing_heap(const void *block)
{
    return mimalloc_backing_heap && mimalloc_heap_contains &&
           mimalloc_heap_contains(mimalloc_backing_heap(), block);
}

bool block_lasts_until_freed(struct range block)
{
    if (jemalloc_control)
        return is_in_automatic_arena((void *)block.start);
    return !is_mimalloc || is_in_backing_heap((void *)block.start);
}

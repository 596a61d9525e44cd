/* malloc, realloc and their relatives: they note large blocks for widening, and hand parked ones out again.
 */
#include "hooks/chunk.h"

#include <errno.h>
#include <malloc.h>
#include <stdlib.h>
#include <string.h>

enum { MALLOC_ALIGNMENT = 16, SMALLEST_MAPPED_CHUNK = 128 << 10 };

void allocator_arm(void)
{
    if (hooks_armed && next_allocator.usable_size) {
        scrutiny = next_allocator.is_glibc ? GLIBC_BLOCKS : OTHER_BLOCKS;
        noted_from = LARGE_BLOCK;
    } else if (next_allocator.is_glibc) {
        scrutiny = MAPPED_CHUNKS;
        noted_from = SMALLEST_MAPPED_CHUNK;
    }
}

void *allocator_reuse(size_t size, size_t alignment)
{
    return size >= noted_from ? park_take(size, alignment) : NULL;
}

void *allocator_note(void *block, size_t size)
{
    if (!block || size < noted_from || (scrutiny == MAPPED_CHUNKS && !is_mapped_chunk(block)))
        return block;

    const struct range range = extent(block);
    if (range_size(range) >= LARGE_BLOCK) {
        cache_invalidate(range, CAUSE_UNMAPPED); /* arrival, for the mappings that glibc makes unseen */
        if (is_mapped_chunk(block))
            kinds_forget(footprint(range));
        blocks_add(range);
    }
    park_note_allocation(range, size);
    return block;
}

enum entry_point {
    BY_MALLOC,
    BY_CALLOC,
    BY_MEMALIGN,
    BY_ALIGNED_ALLOC,
    BY_POSIX_MEMALIGN,
    BY_VALLOC,
    BY_PVALLOC
};

static void *forward_allocation(enum entry_point entry_point, size_t size, size_t alignment)
{
    void *block = NULL;

    switch (entry_point) {
    case BY_MALLOC:
        return next_allocator.malloc(size);
    case BY_CALLOC:
        return next_allocator.calloc(1, size);
    case BY_MEMALIGN:
        return next_allocator.memalign(alignment, size);
    case BY_ALIGNED_ALLOC:
        return next_allocator.aligned_alloc(alignment, size);
    case BY_POSIX_MEMALIGN:
        return next_allocator.posix_memalign(&block, alignment, size) == 0 ? block : NULL;
    case BY_VALLOC:
        return next_allocator.valloc(size);
    case BY_PVALLOC:
        return next_allocator.pvalloc(size);
    }
    return NULL;
}

/*
 * A software provider writes by address, so a key that was closed over memory since unmapped can reach a
 * block that glibc has just mapped there. Such a block waits for the reaper as a freed one would.
 */
static bool within_reach(void *block)
{
    const struct range range = extent(block);
    return range_size(range) >= LARGE_BLOCK && !cache_reentered() && cache_may_overlap(range) &&
           must_withhold(range);
}

bool allocator_set_aside(void *block)
{
    if (!block || scrutiny < GLIBC_BLOCKS || !within_reach(block))
        return false;
    cache_withhold(extent(block));
    return true;
}

static NOINLINE void *allocate_or_unpark(enum entry_point entry_point, size_t size, size_t alignment)
{
    const int saved_errno = errno;
    void *block = park_take(size, alignment);

    if (block)
        return entry_point == BY_CALLOC ? memset(block, 0, size) : block;
    do
        block = forward_allocation(entry_point, larger(size, park_roomy_size(size) & -alignment), alignment);
    while (allocator_set_aside(block));
    if (!block) {
        hooks_unpark_all();
        errno = saved_errno;
        block = forward_allocation(entry_point, size, alignment);
    }
    return allocator_note(block, size);
}

/* `alignment` is a power of two. */
static NOINLINE void *allocate_noted(enum entry_point entry_point, size_t size, size_t alignment)
{
    if (scrutiny != MAPPED_CHUNKS)
        return allocate_or_unpark(entry_point, size, alignment);

    void *block = forward_allocation(entry_point, size, alignment);
    return block && is_mapped_chunk(block) ? allocator_note(block, size) : block;
}

ALWAYS_INLINE bool noted(size_t size)
{
    return unlikely(size >= noted_from); /* pairs with allocator_arm(): the allocator is known */
}

/* A bad alignment is for the allocator to refuse. */
static bool noted_aligned(size_t size, size_t alignment)
{
    return noted(size) && alignment >= sizeof(void *) && (alignment & (alignment - 1)) == 0;
}

EXPORT void *malloc(size_t size)
{
    return noted(size) ? allocate_noted(BY_MALLOC, size, MALLOC_ALIGNMENT) : next_allocator.malloc(size);
}

EXPORT void *calloc(size_t count, size_t size)
{
    size_t total;
    if (!__builtin_mul_overflow(count, size, &total) && noted(total))
        return allocate_noted(BY_CALLOC, total, MALLOC_ALIGNMENT);
    return next_allocator.calloc(count, size);
}

EXPORT void *memalign(size_t alignment, size_t size)
{
    if (!next_find())
        return NULL;
    return noted_aligned(size, alignment) ? allocate_noted(BY_MEMALIGN, size, alignment)
                                          : next_allocator.memalign(alignment, size);
}

EXPORT void *aligned_alloc(size_t alignment, size_t size)
{
    if (!next_find())
        return NULL;
    return noted_aligned(size, alignment) ? allocate_noted(BY_ALIGNED_ALLOC, size, alignment)
                                          : next_allocator.aligned_alloc(alignment, size);
}

EXPORT int posix_memalign(void **result, size_t alignment, size_t size)
{
    if (!next_find())
        return ENOMEM;
    if (!noted_aligned(size, alignment))
        return next_allocator.posix_memalign(result, alignment, size);

    void *block = allocate_noted(BY_POSIX_MEMALIGN, size, alignment);
    if (block)
        *result = block;
    return block ? 0 : ENOMEM;
}

EXPORT void *valloc(size_t size)
{
    if (!next_find())
        return NULL;
    return noted(size) ? allocate_noted(BY_VALLOC, size, sys_page_size()) : next_allocator.valloc(size);
}

/* jemalloc has no pvalloc, and then the next one's block is not for us to measure. */
EXPORT void *pvalloc(size_t size)
{
    if (!next_find())
        return NULL;
    if (!noted(size) || !next_allocator.is_glibc)
        return next_allocator.pvalloc(size);
    return allocate_noted(BY_PVALLOC, range_round(0, size, sys_page_size()).end, sys_page_size());
}

static void *move_block(struct range old, void *block, size_t size)
{
    if (block) {
        memcpy(block, (void *)old.start, smaller(size, range_size(old)));
        allocator_release((void *)old.start);
    }
    return block;
}

static NOINLINE void *reallocate(void *block, size_t size)
{
    const struct range old = extent(block), pages = footprint(old);
    const bool registered = cache_may_overlap(pages), mapped = is_mapped_chunk(block);

    void *parked = size > range_size(old) ? allocator_reuse(size, MALLOC_ALIGNMENT) : NULL;
    if (parked)
        return move_block(old, parked, size);

    const uint32_t change = registered ? cache_change_begin(pages) : 0;
    void *moved;
    if (registered)
        cache_invalidate(pages, CAUSE_FREED);
    if (registered && must_withhold(old)) {
        moved = size ? move_block(old, next_allocator.malloc(size), size) : NULL;
        if (!size)
            allocator_release(block);
    } else {
        blocks_drop(old);
        moved = next_allocator.realloc(block, size);
    }
    if (mapped)
        kinds_forget(pages);
    if (registered)
        cache_change_end(change);

    void *safer = moved && within_reach(moved) ? allocate_noted(BY_MALLOC, size, MALLOC_ALIGNMENT) : NULL;
    return safer ? move_block(extent(moved), safer, size) : allocator_note(moved, size);
}

EXPORT void *realloc(void *block, size_t size)
{
    if (scrutiny == UNWATCHED)
        return next_allocator.realloc(block, size);
    if (!block)
        return noted(size) ? allocate_noted(BY_MALLOC, size, MALLOC_ALIGNMENT)
                           : next_allocator.realloc(NULL, size);
    if (size == 0 && next_allocator.is_glibc) {
        allocator_release(block);
        return NULL;
    }
    return reallocate(block, size);
}

/* mimalloc has its own, which would not come through realloc. */
EXPORT void *reallocarray(void *block, size_t count, size_t size)
{
    size_t total;
    if (!__builtin_mul_overflow(count, size, &total))
        return realloc(block, total); /* NOLINT(*.UnixAPI) */
    errno = ENOMEM;
    return NULL;
}

EXPORT int malloc_trim(size_t pad)
{
    if (!next_find())
        return 0;
    hooks_unpark_all();
    return next_allocator.malloc_trim(pad);
}

/*
 * The interposers of malloc, realloc and their relatives. Each forwards a small request at once, and hands
 * the others to hooks/malloc/allocate.h, which says what locks they take.
 *
 * They own no state, and may run before any constructor. Nothing in fimrc refers to them, so they have no
 * header.
 */
#include "base/range.h"
#include "base/side_heap.h"
#include "base/syscall.h"
#include "hooks/malloc/allocate.h"
#include "hooks/malloc/park.h"
#include "hooks/malloc/release.h"
#include "hooks/malloc/tracking.h"
#include "hooks/watch/next.h"

#include <errno.h>
#include <malloc.h>
#include <stdlib.h>

ALWAYS_INLINE bool needs_tracking(size_t size)
{
    /* This pairs with tracking_update(), so the slow path finds the allocator identified. */
    return unlikely(size >= slow_path_size);
}

/* A request with any other alignment is forwarded as it is, for the allocator to refuse or to adjust. */
static bool is_valid_alignment(size_t alignment)
{
    return alignment >= sizeof(void *) && (alignment & (alignment - 1)) == 0;
}

EXPORT CACHE_LINE_ALIGNED void *malloc(size_t size)
{
    if (unlikely(side_heap_depth))
        return allocate_on_the_side(CALL_MALLOC, size, CALLER);
    if (needs_tracking(size))
        return allocate_tracked(CALL_MALLOC, size, MALLOC_ALIGNMENT, CALLER);
    return next_allocator.malloc(size);
}

EXPORT void *calloc(size_t count, size_t size)
{
    size_t total;

    if (__builtin_mul_overflow(count, size, &total))
        return next_allocator.calloc(count, size);
    if (unlikely(side_heap_depth))
        return allocate_on_the_side(CALL_CALLOC, total, CALLER);
    if (needs_tracking(total))
        return allocate_tracked(CALL_CALLOC, total, MALLOC_ALIGNMENT, CALLER);
    return next_allocator.calloc(count, size);
}

EXPORT void *memalign(size_t alignment, size_t size)
{
    if (!next_find())
        return NULL;
    if (needs_tracking(size) && is_valid_alignment(alignment))
        return allocate_tracked(CALL_MEMALIGN, size, alignment, CALLER);
    return next_allocator.memalign(alignment, size);
}

EXPORT void *aligned_alloc(size_t alignment, size_t size)
{
    if (!next_find())
        return NULL;
    if (needs_tracking(size) && is_valid_alignment(alignment))
        return allocate_tracked(CALL_ALIGNED_ALLOC, size, alignment, CALLER);
    return next_allocator.aligned_alloc(alignment, size);
}

EXPORT int posix_memalign(void **result, size_t alignment, size_t size)
{
    if (!next_find())
        return ENOMEM;
    if (!needs_tracking(size) || !is_valid_alignment(alignment))
        return next_allocator.posix_memalign(result, alignment, size);

    void *block = allocate_tracked(CALL_POSIX_MEMALIGN, size, alignment, CALLER);
    if (!block)
        return ENOMEM;
    *result = block;
    return 0;
}

EXPORT void *valloc(size_t size)
{
    if (!next_find())
        return NULL;
    if (needs_tracking(size))
        return allocate_tracked(CALL_VALLOC, size, sys_page_size(), CALLER);
    return next_allocator.valloc(size);
}

EXPORT void *pvalloc(size_t size)
{
    if (!next_find())
        return NULL;
    /* jemalloc has no pvalloc, so behind it the block would be glibc's, which jemalloc cannot measure. */
    if (!needs_tracking(size) || !next_allocator.is_glibc)
        return next_allocator.pvalloc(size);

    const size_t whole_pages = range_round(0, size, sys_page_size()).end;
    return allocate_tracked(CALL_PVALLOC, whole_pages, sys_page_size(), CALLER);
}

EXPORT void *realloc(void *block, size_t size)
{
    if (tracking == TRACK_NOTHING)
        return next_allocator.realloc(block, size);
    if (!block) {
        if (needs_tracking(size))
            return allocate_tracked(CALL_MALLOC, size, MALLOC_ALIGNMENT, CALLER);
        return next_allocator.realloc(NULL, size);
    }
    if (size == 0 && next_allocator.is_glibc) {
        release_block(block, CALLER);
        return NULL;
    }
    return reallocate_tracked(block, size, CALLER);
}

/* mimalloc has a reallocarray of its own, which would not call our realloc. */
EXPORT void *reallocarray(void *block, size_t count, size_t size)
{
    size_t total;

    if (__builtin_mul_overflow(count, size, &total)) {
        errno = ENOMEM;
        return NULL;
    }
    return realloc(block, total); /* NOLINT(*.UnixAPI) */
}

EXPORT int malloc_trim(size_t pad)
{
    if (!next_find())
        return 0;
    park_release_all();
    return next_allocator.malloc_trim(pad);
}

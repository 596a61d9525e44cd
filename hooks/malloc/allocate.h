/*
 * The slow path of allocation, behind malloc's relatives. It hands parked blocks out again, keeps a new block
 * from the program while a peer could still write to it, and records the extents of large blocks for
 * widening. A call that fails is repeated once all freed memory has been given back.
 *
 * This module owns no state. It takes the table's lock and `park_lock`, one at a time. It is for the
 * allocator's hooks, which never run in a signal handler.
 */
#ifndef HOOKS_MALLOC_ALLOCATE_H
#define HOOKS_MALLOC_ALLOCATE_H

#include "base/compiler.h"

enum { MALLOC_ALIGNMENT = 16 };

/* The function that the program called, which is also the one to forward to. */
enum allocator_call {
    CALL_MALLOC,
    CALL_CALLOC,
    CALL_MEMALIGN,
    CALL_ALIGNED_ALLOC,
    CALL_POSIX_MEMALIGN,
    CALL_VALLOC,
    CALL_PVALLOC,
};

/* The whole slow path. `alignment` is a power of two, and `caller` is the hook's return address. */
void *allocate_tracked(enum allocator_call call, size_t size, size_t alignment, const void *caller);
/* For malloc and calloc while `side_heap_depth` is above 0. */
void *allocate_on_the_side(enum allocator_call call, size_t size, const void *caller);
/* For a block that is not NULL, once `tracking` is above TRACK_NOTHING. */
void *reallocate_tracked(void *block, size_t size, const void *caller);

#endif

/*
 * The side heap, which keeps the small blocks that exist only on fimrc's account out of the program's heaps.
 * glibc shrinks a heap only down to its highest block in use, so a provider's record of a cached region could
 * otherwise keep any amount of freed memory resident.
 *
 * This module owns one reservation, which a child inherits. It takes no lock, and all but side_heap_start()
 * may be called anywhere.
 */
#ifndef BASE_SIDE_HEAP_H
#define BASE_SIDE_HEAP_H

#include "base/glibc_heap.h"
#include "base/range.h"

/* While this is above 0, the thread's calls of malloc and calloc try the side heap first. */
extern HIDDEN __thread volatile uint32_t side_heap_depth;

/* Call it only if the allocator is glibc's, with no wrapper ahead of fimrc. `libc` is the addresses of that
 * library. */
void side_heap_start(struct range libc);
/* Nothing is allocated there unless the program's calls of free are known to reach the hook. */
void side_heap_set_usable(bool free_arrives);

/* Returns NULL if the block has to come from the allocator. `caller` is the hook's return address. */
void *side_heap_allocate(size_t size, const void *caller);
void side_heap_free(void *block);

/* For a block that is otherwise glibc's, which never sets both flags. */
ALWAYS_INLINE bool side_heap_owns(const void *block)
{
    return (chunk_header(block) & CHUNK_FLAGS) == (CHUNK_IS_MAPPED | CHUNK_IN_THREAD_ARENA);
}

#endif

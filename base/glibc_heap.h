/* How glibc's allocator lays out its blocks. It holds only for a block that came from that allocator. */
#ifndef BASE_GLIBC_HEAP_H
#define BASE_GLIBC_HEAP_H

#include "base/compiler.h"

/* The word before each block holds the size of its chunk, with these flags in the low bits. */
enum { CHUNK_BELOW_IN_USE = 1, CHUNK_IS_MAPPED = 2, CHUNK_IN_THREAD_ARENA = 4, CHUNK_FLAGS = 7 };

/* A thread's arena is a chain of heaps, each aligned to its size. A tunable makes them of four huge pages. */
enum { GLIBC_HEAP_SIZE = 64 << 20, GLIBC_HUGETLB_HEAP_SIZE = 8 << 20 };

/* A chunk starts so many bytes before its block. */
enum { CHUNK_OVERHEAD = 2 * sizeof(size_t) };

ALWAYS_INLINE size_t chunk_header(const void *block)
{
    // NOLINTNEXTLINE(clang-analyzer-core.uninitialized.UndefReturn)
    return ((const size_t *)block)[-1];
}

ALWAYS_INLINE size_t chunk_size(const void *block)
{
    return chunk_header(block) & ~(size_t)CHUNK_FLAGS;
}

#endif

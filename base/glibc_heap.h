/* How glibc's allocator lays out its blocks. It holds only for a block that came from that allocator. */
#ifndef BASE_GLIBC_HEAP_H
#define BASE_GLIBC_HEAP_H

#include "base/compiler.h"

/* The word before each block holds the size of its chunk, with these flags in the low bits. */
enum { CHUNK_BELOW_IN_USE = 1, CHUNK_IS_MAPPED = 2, CHUNK_IN_THREAD_ARENA = 4, CHUNK_FLAGS = 7 };

/* A thread's arena is a chain of heaps, each aligned to its size. A tunable makes them of four huge pages. */
enum { GLIBC_HEAP_SIZE = 64 << 20, GLIBC_HUGETLB_HEAP_SIZE = 8 << 20 };

ALWAYS_INLINE size_t chunk_header(const void *block)
{
    // NOLINTNEXTLINE(clang-analyzer-core.uninitialized.UndefReturn)
    return ((const size_t *)block)[-1];
}

#endif

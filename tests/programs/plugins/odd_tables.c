/* Allocators that mark their blocks, in a library with no GNU hash table. pvalloc is an indirect function. */
#include <malloc.h>
#include <stdlib.h>
#include <string.h>

static void *allocate_marked(size_t size)
{
    return memset(memalign(4096, size), 'M', size);
}

void *valloc(size_t size)
{
    return allocate_marked(size);
}

static void *(*choose_pvalloc(void))(size_t)
{
    return allocate_marked;
}

void *pvalloc(size_t size) __attribute__((ifunc("choose_pvalloc")));

/* An allocator that fimrc does not know. It is glibc's behind other names, so no hook sees it unmap. */
#include <stdlib.h>

void *inner_malloc(size_t size) __asm__("__libc_malloc");
void *inner_calloc(size_t count, size_t size) __asm__("__libc_calloc");
void *inner_realloc(void *block, size_t size) __asm__("__libc_realloc");
void inner_free(void *block) __asm__("__libc_free");

void *malloc(size_t size)
{
    return inner_malloc(size);
}

void *calloc(size_t count, size_t size)
{
    return inner_calloc(count, size);
}

void *realloc(void *block, size_t size)
{
    return inner_realloc(block, size);
}

void free(void *block)
{
    inner_free(block);
}

/* An allocator that fimrc does not know, whose free it sees and whose operator delete goes around that. */
#include <malloc.h>
#include <stdlib.h>

void inner_free(void *block) __asm__("__libc_free");
void operator_delete(void *block) __asm__("_ZdlPv");
void operator_delete_array(void *block) __asm__("_ZdaPv");

void free(void *block)
{
    inner_free(block);
}

/* The blocks are glibc's, whose header holds the size of the chunk and three flags. */
size_t malloc_usable_size(void *block)
{
    if (!block)
        return 0;
    return (((size_t *)block)[-1] & ~(size_t)7) - 2 * sizeof(size_t);
}

void operator_delete(void *block)
{
    inner_free(block);
}

void operator_delete_array(void *block)
{
    inner_free(block);
}

/* Another preload, such as a profiler, that forwards with RTLD_NEXT. */
#include <dlfcn.h>
#include <malloc.h>
#include <sys/mman.h>
#include <unistd.h>

/* Set by the program. It runs just before memory is given back. */
void (*forwarder_callback)(void *start, size_t length);

#define NEXT(name)                                                                                           \
    ({                                                                                                       \
        static __typeof__(name) *next;                                                                       \
        next ? next : (next = dlsym(RTLD_NEXT, #name));                                                      \
    })

static void announce(void *start, size_t length)
{
    if (forwarder_callback)
        forwarder_callback(start, length);
}

int munmap(void *start, size_t length)
{
    announce(start, length);
    return NEXT(munmap)(start, length);
}

int madvise(void *start, size_t length, int advice)
{
    announce(start, length);
    return NEXT(madvise)(start, length, advice);
}

void *mmap(void *start, size_t length, int protection, int flags, int file, off_t offset)
{
    if (flags & MAP_FIXED)
        announce(start, length);
    return NEXT(mmap)(start, length, protection, flags, file, offset);
}

size_t malloc_usable_size(void *block)
{
    return NEXT(malloc_usable_size)(block);
}

void free(void *block)
{
    if (!block)
        return;
    announce(block, 1);
    NEXT(free)(block);
}

void *sbrk(intptr_t increment)
{
    if (increment < 0)
        announce(NULL, 0);
    return NEXT(sbrk)(increment);
}

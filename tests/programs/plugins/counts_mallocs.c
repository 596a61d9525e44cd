/* A profiler that comes before fimrc in LD_PRELOAD. Behind it, every call of malloc has the same caller. */
#include <dlfcn.h>
#include <stdlib.h>

static volatile long calls;

void *malloc(size_t size)
{
    static void *(*next)(size_t);

    if (!next)
        next = dlsym(RTLD_NEXT, "malloc");

    void *block = next(size);
    calls++;
    return block;
}

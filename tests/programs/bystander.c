/* Programs that open no fabric, and so must find their allocator exactly as it is without fimrc. */
#include "tests/programs/support/support.h"

#include <dlfcn.h>
#include <gnu/libc-version.h>
#include <malloc.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* usage: runs_plugin PLUGIN */
CASE(runs_plugin)
{
    void *plugin = dlopen(argument(0, ""), RTLD_NOW);

    EXPECT(plugin);
    int (*run)(void) = dlsym(plugin, "run");
    EXPECT_THAT(run(), ==, 0);
}

static void *allocate_and_free(void *unused)
{
    for (size_t size = 16; size <= 64 * MIB; size *= 8) {
        char *block = malloc(size);

        EXPECT(block);
        block[size - 1] = 1;
        free(block);
    }
    return NULL;
}

CASE(allocates_on_two_threads)
{
    pthread_t thread;

    EXPECT_OK(pthread_create(&thread, NULL, allocate_and_free, NULL));
    allocate_and_free(NULL);
    EXPECT_OK(pthread_join(thread, NULL));
}

CASE(overruns_a_block)
{
    volatile size_t size = 100;
    volatile char *block = calloc(1, size);

    /* glibc reads any other byte than its mark as a distance to it, and the mark may be 0 like the data. */
    block[size] = block[size] ? 0 : (char)0xff;
    free((void *)block);
}

/* usage: is_marked_by valloc|pvalloc, with the plugin odd_tables preloaded */
CASE(is_marked_by)
{
    char *block = strcmp(argument(0, ""), "valloc") == 0 ? valloc(100) : pvalloc(100);

    EXPECT(block && block[0] == 'M' && block[99] == 'M');
    free(block);
}

CASE(finds_the_heap_unused)
{
    char *before = sbrk(0);

    free(malloc(1));
    EXPECT((char *)sbrk(0) > before);
}

CASE(prints_glibc_version)
{
    puts(gnu_get_libc_version());
}

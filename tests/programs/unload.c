/* Loads and unloads libfabric under a plugin, as Open MPI does. This program itself does not link it. */
#include "tests/programs/support/kernel.h"
#include "tests/programs/support/support.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#define SIZE (128 * KIB)

static void *cache_through_plugin(char *buffer, char *block, bool close_domain)
{
    void *plugin = dlopen("$ORIGIN/../plugins/unloadable.so", RTLD_NOW);

    EXPECT(plugin);
    void (*cache)(const char *, char *, char *, size_t, bool) = dlsym(plugin, "cache_buffers");
    cache(argument(0, "tcp"), buffer, block, SIZE, close_domain);
    return plugin;
}

/* unloads PROVIDER closed|open: whether the domain is closed first. Open, it still has idle entries. */
CASE(unloads)
{
    bool close_domain = !strcmp(argument(1, ""), "closed");

    for (int round = 0; round < 2; round++) {
        char *buffer = map_filled(SIZE, 1), *block = malloc(SIZE);

        EXPECT_OK(dlclose(cache_through_plugin(buffer, block, close_domain)));
        EXPECT_OK(munmap(buffer, SIZE));
        free(block);
        sleep_ms(50); /* time for the reaper to call what is no longer there */
    }
}

CASE(leaves_it_to_a_destructor)
{
    void *plugin = cache_through_plugin(map_filled(SIZE, 1), malloc(SIZE), false);

    *(bool *)dlsym(plugin, "releases_at_exit") = true;
}

/* Programs that open no fabric, and so must find their allocator exactly as it is without fimrc. */
#include "tests/programs/support/support.h"

#include <dlfcn.h>

/* usage: runs_plugin PLUGIN */
CASE(runs_plugin)
{
    void *plugin = dlopen(argument(0, ""), RTLD_NOW);

    EXPECT(plugin);
    int (*run)(void) = dlsym(plugin, "run");
    EXPECT_THAT(run(), ==, 0);
}

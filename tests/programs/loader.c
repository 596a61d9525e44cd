/* Has libfabric or libibverbs only under an RTLD_LOCAL plugin, as Python has under mpi4py. */
#include "tests/programs/support/support.h"

#include <dlfcn.h>
#include <link.h>
#include <mcheck.h>
#include <stdio.h>
#include <stdlib.h>

/* It works only before the first malloc. */
__attribute__((constructor)) static void call_mcheck_if_asked(void)
{
    if (getenv("CALL_MCHECK"))
        EXPECT_OK(mcheck(NULL));
}

CASE(local)
{
    void *plugin = dlopen(argument(0, ""), RTLD_NOW | RTLD_LOCAL);

    EXPECT(plugin && !dlsym(RTLD_DEFAULT, "fi_getinfo"));
    int (*use_fabric)(void) = dlsym(plugin, "use_fabric");
    printf("real registrations: %d\n", use_fabric());
    EXPECT_OK(dlclose(plugin));
}

/* usage: finds LIBRARY. Prints the file that this program would load. */
CASE(finds)
{
    void *library = dlopen(argument(0, ""), RTLD_LAZY);
    struct link_map *map;

    EXPECT(library);
    EXPECT_OK(dlinfo(library, RTLD_DI_LINKMAP, &map));
    puts(map->l_name);
}

/* usage: verbs PLUGIN OTHER local|global. The first is bound to its libibverbs before the other is loaded. */
CASE(verbs)
{
    const int scope = strcmp(argument(2, ""), "global") == 0 ? RTLD_GLOBAL : RTLD_LOCAL;
    void *plugins[2];

    plugins[0] = dlopen(argument(0, ""), RTLD_NOW | RTLD_LOCAL);
    plugins[1] = dlopen(argument(1, ""), RTLD_NOW | scope);
    for (int i = 0; i < 2; i++) {
        EXPECT(plugins[i]);
        ((void (*)(void))dlsym(plugins[i], "use_verbs"))();
    }
}

/* Has libfabric only under an RTLD_LOCAL plugin, as Python has under mpi4py. */
#include "tests/programs/support/support.h"

#include <dlfcn.h>
#include <stdio.h>

CASE(local)
{
    void *plugin = dlopen(argument(0, ""), RTLD_NOW | RTLD_LOCAL);

    EXPECT(plugin && !dlsym(RTLD_DEFAULT, "fi_getinfo"));
    int (*use_fabric)(void) = dlsym(plugin, "use_fabric");
    printf("real registrations: %d\n", use_fabric());
    EXPECT_OK(dlclose(plugin));
}

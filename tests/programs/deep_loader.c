/* Loads a library with RTLD_DEEPBIND. usage: deep_loader LIBRARY now|lazy|global; the last loads libfabric
 * first. */
#include "tests/programs/support/support.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

int main(int argc, char **argv)
{
    EXPECT(argc == 3 && (strcmp(argv[2], "global") != 0 || dlopen("libfabric.so.1", RTLD_NOW | RTLD_GLOBAL)));
    void *library = dlopen(argv[1], RTLD_DEEPBIND | (strcmp(argv[2], "now") ? RTLD_LAZY : RTLD_NOW));

    EXPECT(library);
    int (*use_fabric)(void) = dlsym(library, "use_fabric");
    printf("real registrations: %d\n", use_fabric());
    return dlclose(library);
}

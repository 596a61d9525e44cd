/* A library that depends on libfabric, and calls the program back from its destructor. */
#include <rdma/fabric.h>

void (*on_unload)(void);

__attribute__((destructor)) static void unload(void)
{
    if (on_unload && fi_version())
        on_unload();
}

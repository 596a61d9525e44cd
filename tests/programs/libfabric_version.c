/* Prints the release of the libfabric that is loaded, such as 2.1. */
#include <rdma/fabric.h>
#include <stdio.h>

int main(void)
{
    printf("%u.%u\n", FI_MAJOR(fi_version()), FI_MINOR(fi_version()));
    return 0;
}

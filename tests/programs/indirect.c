/* Links libfabric only through fabric_user.so. */
#include <stdio.h>

int use_fabric(void);

int main(void)
{
    printf("real registrations: %d\n", use_fabric());
    return 0;
}

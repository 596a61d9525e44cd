/* A library that uses libfabric for a program that does not. */
#include "tests/programs/support/support.h"

int use_fabric(void)
{
    struct link link = open_link("pin");
    char *buffer = map_filled(64 * KIB, 0);
    uint64_t before = pin->counters->registrations;

    for (int i = 0; i < 10; i++)
        EXPECT(transfer_carries(link.domain, buffer, 64 * KIB, LOCAL_RIGHTS, i));
    int real = (int)(pin->counters->registrations - before);
    close_link(&link);
    return real;
}

/* A library that sends from large blocks and frees them. Under RTLD_DEEPBIND its free() is libc's own. */
#include "tests/programs/support/support.h"

#include <malloc.h>

int use_fabric(void)
{
    struct link link = open_link("pin");

    mallopt(M_MMAP_THRESHOLD, 128 * KIB);
    for (int i = 1; i <= 5; i++) {
        char *block = malloc(MIB);

        EXPECT(transfer_carries(link.domain, block, MIB, FI_SEND, i));
        EXPECT(transfer_carries(link.domain, block, MIB, FI_SEND, -i));
        free(block);
    }
    int real = (int)pin->counters->registrations;
    close_link(&link);
    return real;
}

/* What `make demo` runs: a program that knows nothing of fimrc and registers around every transfer. */
#include "tests/programs/support/support.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { BUFFERS = 3, PROBE = 4096 };

int main(int argc, char **argv)
{
    struct link link = open_link(argc > 1 ? argv[1] : "pin");
    long transfers = argc > 2 ? strtol(argv[2], NULL, 10) : 30000;
    char *buffers[BUFFERS];

    for (int i = 0; i < BUFFERS; i++)
        buffers[i] = memset(malloc(MIB), 0, MIB);
    uint64_t began = now_ms();
    for (long i = 0; i < transfers; i++) {
        char *buffer = buffers[i % BUFFERS];
        struct fid_mr *region = must_register(link.domain, buffer, MIB, FI_SEND | FI_RECV);

        snprintf(buffer, PROBE, "message %ld", i);
        EXPECT(!pin || pin_matches(region, buffer, PROBE));
        must_close(region);
    }
    printf("  registered 1 MiB      %ld times\n", transfers);
    if (pin) {
        printf("  real registrations    %" PRIu64 "\n", (uint64_t)pin->counters->registrations);
        printf("  data                  first 4 KiB read back through the pin each time, intact\n");
    }
    printf("  time                  %" PRIu64 " ms\n", now_ms() - began);
    fflush(stdout);
    close_link(&link);
    for (int i = 0; i < BUFFERS; i++)
        free(buffers[i]);
    return 0;
}

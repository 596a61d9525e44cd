/* A loop that fimrc would park blocks for, to be run under a checker of the heap. */
#include "tests/programs/support/support.h"

#include <stdlib.h>

enum { TURNS = 12, SENT = 64 << 10 };

/* The sizes shrink, so that a block which was kept from an earlier turn would have room for the overrun. */
static void send_blocks(bool overrun)
{
    struct link link = open_link("pin");

    for (int turn = 1; turn <= TURNS; turn++) {
        const size_t size = 100 * KIB - turn * 100;
        char *block = calloc(1, size);

        for (int i = 0; i < 2; i++)
            EXPECT(transfer_carries(link.domain, block, SENT, LOCAL_RIGHTS, turn));
        if (overrun && turn == TURNS - 1)
            block[size] ^= 0x55;
        free(block);
    }
    close_link(&link);
}

CASE(stays_in_bounds)
{
    send_blocks(false);
}

CASE(overruns_a_registered_block)
{
    send_blocks(true);
}

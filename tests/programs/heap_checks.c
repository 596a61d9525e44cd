/* A loop that fimrc would park blocks for, to be run under a checker of the heap. */
#include "tests/programs/support/support.h"

#include <pthread.h>
#include <stdlib.h>

enum { TURNS = 12, SENT = 64 << 10 };

/* The sizes shrink, so that a block which was kept from an earlier turn would have room for the overrun. */
static void send_blocks(struct fid_domain *domain, bool overrun)
{
    for (int turn = 1; turn <= TURNS; turn++) {
        const size_t size = 100 * KIB - turn * 100;
        char *block = calloc(1, size);

        for (int i = 0; i < 2; i++)
            EXPECT(transfer_carries(domain, block, SENT, LOCAL_RIGHTS, turn));
        if (overrun && turn >= TURNS - 2) /* glibc misses one overrun in a few hundred, by its address. */
            block[size] ^= 0x55;
        free(block);
    }
}

CASE(stays_in_bounds)
{
    struct link link = open_link("pin");

    send_blocks(link.domain, false);
    close_link(&link);
}

static void *send_in_bounds(void *domain)
{
    for (int round = 0; round < 20; round++)
        send_blocks(domain, false);
    return NULL;
}

/* The threads share no block. The fabric is left open, as many programs leave it. */
CASE(stays_in_bounds_on_two_threads)
{
    static struct link link;
    pthread_t thread;

    link = open_link("pin");
    EXPECT_OK(pthread_create(&thread, NULL, send_in_bounds, link.domain));
    send_in_bounds(link.domain);
    EXPECT_OK(pthread_join(thread, NULL));
}

CASE(overruns_a_registered_block)
{
    send_blocks(open_link("pin").domain, true);
}

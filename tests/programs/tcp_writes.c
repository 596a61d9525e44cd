/*
 * One thread writes over tcp to regions that stay open, while the memory of other, closed regions is
 * unmapped. A close from another thread at that moment makes tcp's multiplexed domain lose the keys of open
 * regions.
 *
 * usage: tcp_writes run HINTS ROUNDS
 */
#include "tests/programs/support/endpoints.h"
#include "tests/programs/support/kernel.h"

#include <rdma/fi_rma.h>

enum {
    OPEN_REGIONS = 64,
    PASSING_REGIONS = 1024,
    REGION_SIZE = 64,
    WRITES = 256,
    PIECES = 4,
    PIECE_SIZE = 2
};

static struct connection pair;

/* The open regions' keys are odd, and lie evenly among the even keys of those that come and go. */
static uint64_t open_key(uint64_t index)
{
    return index * (PASSING_REGIONS / OPEN_REGIONS) * 2 + 1;
}

static struct fid_mr *expose(char *start, uint64_t access, uint64_t key)
{
    struct fid_mr *region;

    EXPECT_OK(fi_mr_reg(pair.link.domain, start, REGION_SIZE, access, 0, key, 0, &region, NULL));
    return region;
}

static void post_write(uint64_t *seed)
{
    static char source[PIECES * PIECE_SIZE];
    struct iovec local = {source, sizeof source};
    struct fi_rma_iov remote[PIECES];
    const struct fi_msg_rma message = {&local, NULL, 1, 0, remote, PIECES};

    for (int i = 0; i < PIECES; i++)
        remote[i] = (struct fi_rma_iov){0, PIECE_SIZE, open_key(random_below(seed, OPEN_REGIONS))};
    POST(&pair, fi_writemsg(pair.initiator, &message, FI_COMPLETION | FI_DELIVERY_COMPLETE));
}

CASE(run)
{
    static char targets[OPEN_REGIONS][REGION_SIZE];
    uint64_t seed = test_seed();

    /* In libfabric 1.17, tcp has reliable datagrams only through rxm. */
    const char *provider = fi_version() < FI_VERSION(1, 18) ? "tcp;ofi_rxm" : "tcp";

    pair = open_endpoints(hints_with(provider, argument(0, "own-keys")));
    for (uint64_t i = 0; i < OPEN_REGIONS; i++)
        expose(targets[i], FI_REMOTE_WRITE, open_key(i));
    for (uint64_t round = 0; round < number_argument(1, 100); round++) {
        char *passing = map_filled(PASSING_REGIONS * REGION_SIZE, 0);

        /* The second pass hits, which keeps fimrc from backing off. */
        for (int pass = 0; pass < 2; pass++)
            for (uint64_t i = 0; i < PASSING_REGIONS; i++)
                must_close(expose(passing + i * REGION_SIZE, FI_REMOTE_READ, i * 2 + 2));
        for (int i = 0; i < WRITES; i++)
            post_write(&seed);
        EXPECT_OK(munmap(passing, PASSING_REGIONS * REGION_SIZE));
        for (int i = 0; i < WRITES; i++)
            EXPECT_MSG(await_completion(&pair), "a write to an open region failed in round %d", (int)round);
    }
}

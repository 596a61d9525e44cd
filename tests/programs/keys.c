/* What a peer can still do with a key. usage: keys CASE pin|verbs|efa [ARGUMENT] */
#include "tests/programs/support/endpoints.h"

#include <pthread.h>
#include <rdma/fi_rma.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define SIZE (32 * KIB)
#define PAYLOAD 512
#define MIDDLE (SIZE / 2)

static struct connection connection;
static struct fid_domain *domain;
static struct fid_mr *payload_region;
static char *payload;
static struct fi_context2 context;

static void start(void)
{
    if (!strcmp(argument(0, "pin"), "pin"))
        connection.link = open_link("pin");
    else if (!strcmp(argument(0, ""), "efa"))
        connection = open_endpoints(hints_for("efa"));
    else
        connection = open_connection();
    domain = connection.link.domain;
    payload = map_filled(PAYLOAD, 0);
    payload_region = must_register(domain, payload, PAYLOAD, LOCAL_RIGHTS);
}

static bool completes(void)
{
    if (await_completion(&connection))
        return true;
    if (connection.listener)
        reconnect(&connection);
    return false;
}

static bool peer_writes(uint64_t key, uintptr_t address)
{
    memset(payload, 'P', PAYLOAD);
    if (pin)
        return !pin->peer_write(key, address, payload, PAYLOAD);
    POST(&connection, fi_write(connection.initiator, payload, PAYLOAD, fi_mr_desc(payload_region), 0, address,
                               key, &context));
    return completes();
}

static bool peer_reads(uint64_t key, uintptr_t address)
{
    if (pin)
        return !pin->peer_read(key, address, payload, PAYLOAD);
    POST(&connection, fi_read(connection.initiator, payload, PAYLOAD, fi_mr_desc(payload_region), 0, address,
                              key, &context));
    return completes();
}

/* Registers the buffer, proves that its key works, closes, and returns the key. */
static uint64_t expose(char *buffer, uint64_t access)
{
    struct fid_mr *region = must_register(domain, memset(buffer, 'A', SIZE), SIZE, access);
    uint64_t key = fi_mr_key(region);

    if (access & FI_REMOTE_WRITE)
        EXPECT(peer_writes(key, (uintptr_t)buffer + MIDDLE) && all_bytes_are(buffer + MIDDLE, PAYLOAD, 'P'));
    else
        EXPECT(peer_reads(key, (uintptr_t)buffer + MIDDLE) && all_bytes_are(payload, PAYLOAD, 'A'));
    must_close(region);
    return key;
}

CASE(dies_on_release)
{
    start();
    char *block = malloc(SIZE), *mapping = map_filled(SIZE, 0);
    uintptr_t in_block = (uintptr_t)block + MIDDLE, in_mapping = (uintptr_t)mapping + MIDDLE;
    const uint64_t block_key = expose(block, REMOTE_RIGHTS);

    EXPECT(peer_writes(block_key, in_block)); /* the key outlives fi_close, or the rest proves nothing */
    free(block);
    EXPECT_SOON(!peer_writes(block_key, in_block));

    /* A failed write revokes every idle key, so the second buffer is exposed only now. */
    const uint64_t mapping_key = expose(mapping, REMOTE_RIGHTS);
    EXPECT(peer_writes(mapping_key, in_mapping));
    EXPECT_OK(munmap(mapping, SIZE));
    EXPECT_SOON(!peer_writes(mapping_key, in_mapping));
}

/* A reader of a slice gets the key of the whole buffer, with all its rights. */
CASE(covers_a_slice_and_a_reader)
{
    start();
    char *buffer = map_filled(SIZE, 0);
    uint64_t whole = expose(buffer, REMOTE_RIGHTS);
    struct fid_mr *slice = must_register(domain, buffer + MIDDLE, 4 * KIB, FI_REMOTE_READ);

    EXPECT_THAT(fi_mr_key(slice), ==, whole);
    EXPECT(peer_writes(fi_mr_key(slice), (uintptr_t)buffer));
}

CASE(dies_when_left_idle)
{
    start();
    char *buffer = map_filled(SIZE, 0);
    uint64_t key = expose(buffer, REMOTE_RIGHTS);

    EXPECT_SOON(!peer_writes(key, (uintptr_t)buffer));
}

/* The argument says whether a reader's key is to die with its close as well. */
CASE(dies_on_close)
{
    start();
    char *buffer = map_filled(SIZE, 0);

    for (int round = 0; round < 2; round++)
        EXPECT(!peer_writes(expose(buffer, REMOTE_RIGHTS), (uintptr_t)buffer));
    EXPECT_THAT(!peer_reads(expose(buffer, FI_REMOTE_READ), (uintptr_t)buffer), ==, number_argument(1, 0));
}

/* The argument says whether the provider gives every region remote write, as verbs does with its cache on. */
CASE(is_no_wider_than_asked)
{
    start();
    char *buffer = malloc(SIZE);
    uint64_t whole = expose(buffer, REMOTE_RIGHTS);

    EXPECT(peer_writes(whole, (uintptr_t)buffer));
    for (size_t offset = 0; offset < MIDDLE; offset += 2 * KIB) {
        struct fid_mr *slice = must_register(domain, buffer + offset, 4 * KIB, REMOTE_RIGHTS);

        EXPECT(fi_mr_key(slice) != whole && peer_writes(fi_mr_key(slice), (uintptr_t)buffer + offset));
        EXPECT(!peer_writes(fi_mr_key(slice), (uintptr_t)buffer + offset + 4 * KIB));
        must_close(slice);
    }
    struct fid_mr *reader = must_register(domain, buffer, SIZE, FI_REMOTE_READ);
    EXPECT(fi_mr_key(reader) != whole && peer_reads(fi_mr_key(reader), (uintptr_t)buffer));
    EXPECT_THAT(peer_writes(fi_mr_key(reader), (uintptr_t)buffer), ==, number_argument(1, 0));
}

static void *spin(void *unused)
{
    for (volatile bool forever = true; forever;)
        ;
    return NULL;
}

static void close_slowly(enum pin_event event, void *start, size_t length)
{
    if (event == PIN_BEFORE_CLOSE)
        sleep_ms(2);
}

static void keep_to_one_core(void)
{
    cpu_set_t core;

    CPU_ZERO(&core);
    CPU_SET(sched_getcpu(), &core);
    EXPECT_OK(sched_setaffinity(0, sizeof core, &core));
}

/* Gives up the block in one of three ways, and returns a block of the same size that may lie over it. */
static char *replace(char *block, int way)
{
    if (way == 0)
        free(block);
    else
        free(realloc(block, way == 1 ? 16 : 8 * SIZE));
    return memset(malloc(SIZE), 'N', SIZE);
}

CASE(never_reaches_a_reused_block)
{
    pthread_t spinner;

    keep_to_one_core(); /* before fimrc starts its threads, which inherit it */
    start();
    if (pin)
        pin->settings->callback = close_slowly;
    EXPECT_OK(pthread_create(&spinner, NULL, spin, NULL));
    char *block = malloc(SIZE);
    for (int round = 0; round < (int)number_argument(1, 90); round++) {
        uintptr_t address = (uintptr_t)block + MIDDLE;
        uint64_t key = expose(block, REMOTE_RIGHTS);

        block = replace(block, round % 3);
        peer_writes(key, address);
        if (!all_bytes_are(block, SIZE, 'N'))
            FAIL("in round %d a write with the old key landed in the new block", round);
    }
}

/*
 * guarded CASE [HINTS]
 * Sends large messages between two EFA endpoints with no registration of the program's own, so that they go
 * through the provider's cache on every release. Counts are taken at the stand-in device.
 */
#include "tests/programs/guarded/guarded.h"

#include "tests/programs/support/kernel.h"

#include <fcntl.h>
#include <fimrc.h>
#include <linux/userfaultfd.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>

/* EFA has the receiver read a message of this size, through a registration of the sender's buffer. */
#define SIZE MIB
#define HUGE_BLOCK (40 * MIB)

enum { ROUNDS = 20 };

const struct efa_counters *device;
struct pair pair;

static bool pair_carries(struct pair *through, char *buffer, int byte)
{
    struct connection *connection = &through->connection;
    struct fi_context2 contexts[2];

    memset(buffer, byte, SIZE);
    POST(connection, fi_recv(connection->target, through->inbox, SIZE, NULL, 0, &contexts[0]));
    POST(connection, fi_send(connection->initiator, buffer, SIZE, NULL, 0, &contexts[1]));
    EXPECT(await_completion(connection));
    EXPECT(await_completion(connection));
    return all_bytes_are(through->inbox, SIZE, byte);
}

void send_from(char *buffer)
{
    static int mark;

    EXPECT_MSG(pair_carries(&pair, buffer, ++mark % 100 + 1), "message %d carried old bytes", mark);
}

/* The first messages pin the provider's pools, and bring the inbox into its cache. */
struct pair open_pair(void)
{
    struct fi_info *hints = hints_with("efa", argument(0, "plain"));

    device = efa_counters();
    EXPECT_MSG(device, "the stand-in EFA device is not preloaded");
    change_hints(hints, "no-local");

    struct pair opened = {open_endpoints(hints), map_filled(SIZE, 0)};
    char *outbox = map_filled(SIZE, 0);
    for (int turn = 1; turn <= 4; turn++)
        EXPECT(pair_carries(&opened, outbox, turn));
    return opened;
}

char *cached_buffer(void)
{
    char *buffer = map_filled(SIZE, 0);

    send_from(buffer);
    send_from(buffer);

    const long pins = device->pins;
    send_from(buffer);
    EXPECT_THAT(device->pins, ==, pins);
    return buffer;
}

static void replace_around_libc(char *buffer)
{
    EXPECT(RAW(mmap, buffer, SIZE, READ_WRITE, ANONYMOUS | MAP_FIXED, -1) == (long)buffer);
}

/* Prints how many real registrations some messages from one buffer take. */
static void print_pins_for(char *buffer)
{
    const long pins = device->pins;

    for (int round = 0; round < ROUNDS; round++)
        send_from(buffer);
    printf("%ld\n", device->pins - pins);
}

void replace_between_messages(void)
{
    pair = open_pair();

    char *buffer = cached_buffer();
    for (int round = 0; round < ROUNDS; round++) {
        replace_around_libc(buffer);
        for (int turn = 0; turn < 3; turn++)
            send_from(buffer);
    }
}

CASE(replaced)
{
    replace_between_messages();
}

/*
 * The callbacks do not say which cache is asking, so one cache's new region must not vouch for the other's.
 */
CASE(two_domains)
{
    struct pair other = open_pair();
    pair = open_pair();

    char *buffer = map_filled(SIZE, 0);
    for (int round = 1; round <= ROUNDS; round++) {
        for (int turn = 0; turn < 3; turn++)
            send_from(buffer);
        for (int turn = 0; turn < 3; turn++)
            EXPECT_MSG(pair_carries(&other, buffer, 100 + round), "the second domain sent old bytes");
        replace_around_libc(buffer);
    }
}

/* The one byte that the reaper registers may stay in the cache. */
static void expect_pinned_back_to(long bytes)
{
    EXPECT_SOON(device->pinned_bytes == bytes || device->pinned_bytes == bytes + 1);
}

CASE(unpinned)
{
    pair = open_pair();

    const long before = device->pinned_bytes;
    char *buffer = cached_buffer();
    EXPECT_THAT(device->pinned_bytes, ==, before + SIZE);
    EXPECT_OK(munmap(buffer, SIZE));
    expect_pinned_back_to(before);
}

static uint64_t counter_of(const char *name)
{
    uint64_t count;

    EXPECT_OK(fimrc_counter(name, &count));
    return count;
}

/* Only the program's thread may enter such a domain, so the pages go at its next message. */
CASE(unpinned_by_the_program)
{
    pair = open_pair();

    char *kept = cached_buffer();
    const long before = device->pinned_bytes;

    EXPECT_OK(munmap(cached_buffer(), SIZE));

    const long pins = device->pins;
    EXPECT_SOON(counter_of("totals.stale_stopped") > 0);
    sleep_ms(50);
    EXPECT_THAT(device->pins, ==, pins);
    EXPECT_THAT(device->pinned_bytes, ==, before + SIZE);
    send_from(kept);
    EXPECT_THAT(device->pinned_bytes, ==, before);
}

/* A pin that leads to no subscription looks like a miss that is still open, for 5 ms. */
CASE(released_during_a_miss)
{
    pair = open_pair();

    struct fid_domain *other = open_link("efa").domain;
    for (int round = 0; round < ROUNDS; round++) {
        char *released = cached_buffer(), *fresh = map_filled(PAGE, 0);
        const uint64_t stopped = counter_of("totals.stale_stopped"), began_ms = now_ms();

        must_register(other, fresh, PAGE, FI_SEND);
        replace_around_libc(released);
        EXPECT_SOON(counter_of("totals.stale_stopped") > stopped);
        EXPECT_THAT(now_ms() - began_ms, >=, 5);
    }
}

/* Each round of unpinning enters the cache of every domain. */
CASE(beside_idle_domains)
{
    enum { IDLE_DOMAINS = 3 };

    pair = open_pair();
    for (int i = 0; i < IDLE_DOMAINS; i++)
        open_link_with(hints_with("efa", "no-local"));

    const long pins = device->pins;
    for (int round = 0; round < ROUNDS; round++) {
        char *buffer = map_filled(SIZE, 0);
        const long pinned = device->pinned_bytes;

        send_from(buffer);
        EXPECT_OK(munmap(buffer, SIZE));
        EXPECT_SOON(device->pinned_bytes < pinned + (long)SIZE);
    }
    EXPECT_THAT(device->pins - pins, <=, 2 * ROUNDS + 2 * IDLE_DOMAINS);
}

CASE(migrated)
{
    const unsigned long nodes = 1;

    pair = open_pair();

    char *buffer = cached_buffer();
    const long pins = device->pins;
    syscall(SYS_migrate_pages, 0, 2, &nodes, &nodes);
    send_from(buffer);
    EXPECT_THAT(device->pins, ==, pins);
}

static void send_from_a_new_mapping(void)
{
    char *chunks = map_filled(8 * SIZE, 0);
    const long pinned = device->pinned_bytes;

    for (size_t i = 0; i < 8; i++) {
        send_from(chunks + i * SIZE);
        EXPECT_OK(munmap(chunks + i * SIZE, SIZE));
    }
    EXPECT_THAT(device->pinned_bytes - pinned, <=, 2 * SIZE);
    print_pins_for(map_filled(SIZE, 0));
}

/* usage: in_a_destructor HINTS PLUGIN */
CASE(in_a_destructor)
{
    pair = open_pair();
    run_in_destructor(argument(1, ""), send_from_a_new_mapping);
}

CASE(from_a_new_mapping)
{
    pair = open_pair();
    print_pins_for(map_filled(SIZE, 0));
}

CASE(from_static_data)
{
    static char initialised[SIZE] = {1};
    static char zeroed[SIZE];

    pair = open_pair();
    print_pins_for(initialised);
    print_pins_for(zeroed);
}

static void *send_from_own_stack(void *unused)
{
    char buffer[SIZE];

    print_pins_for(buffer);
    return unused;
}

/* The second thread gets the first one's stack, whose pages glibc has discarded meanwhile. */
CASE(from_stacks)
{
    pair = open_pair();
    send_from_own_stack(NULL);
    for (int turn = 0; turn < 2; turn++)
        join_thread(spawn_thread(send_from_own_stack, NULL));
}

CASE(from_shared_memory)
{
    const int file = memfd_create("guarded", 0);

    pair = open_pair();
    EXPECT_OK(ftruncate(file, SIZE));

    char *buffer = mmap(NULL, SIZE, READ_WRITE, MAP_SHARED, file, 0);
    for (int round = 0; round < ROUNDS; round++) {
        send_from(buffer);
        EXPECT_OK(fallocate(file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, SIZE));
    }
}

static void take_remote_key(void)
{
    register_and_close(pair.connection.link.domain, map_filled(PAGE, 0), PAGE, FI_REMOTE_WRITE);
}

static void cancel_a_receive(void)
{
    struct connection *connection = &pair.connection;
    struct fi_context2 context;

    POST(connection, fi_recv(connection->target, pair.inbox, SIZE, NULL, 0, &context));
    EXPECT_OK(fi_cancel(&connection->target->fid, &context));
    EXPECT(!await_completion(connection));
}

/*
 * recurring HINTS SIZE none|key|cancel [unpins] prints the real registrations for a malloc and a free around
 * each message.
 */
CASE(recurring)
{
    const size_t size = number_argument(1, HUGE_BLOCK);

    pair = open_pair();
    if (strcmp(argument(2, ""), "key") == 0)
        take_remote_key();
    if (strcmp(argument(2, ""), "cancel") == 0)
        cancel_a_receive();

    const long pins = device->pins, pinned_bytes = device->pinned_bytes;
    for (int round = 0; round < 2 * ROUNDS; round++) {
        char *block = malloc(size);

        send_from(block);
        free(block);
    }
    printf("%ld\n", device->pins - pins);
    if (strcmp(argument(3, ""), "unpins") == 0)
        expect_pinned_back_to(pinned_bytes);
}

static void keep_blocks_in_the_heap(void)
{
    mallopt(M_MMAP_THRESHOLD, 32 * MIB);
    mallopt(M_TRIM_THRESHOLD, 256 * MIB);
}

/* The block's region outlives its frees, and then serves a much smaller block that takes its place. */
CASE(smaller_block_in_its_place)
{
    keep_blocks_in_the_heap();
    pair = open_pair();
    cancel_a_receive(); /* This stops parking. */

    const long pinned_bytes = device->pinned_bytes;
    char *block = NULL;
    for (int round = 0; round < 4; round++) {
        block = malloc(4 * SIZE);
        register_and_close(pair.connection.link.domain, block, 4 * SIZE, FI_SEND);
        free(block);
    }

    char *smaller = malloc(SIZE);
    EXPECT(smaller == block);
    register_and_close(pair.connection.link.domain, smaller, SIZE, FI_SEND);
    sleep_ms(300);
    free(smaller);
    expect_pinned_back_to(pinned_bytes);
}

/* Each of these three prints its real registrations. */
CASE(write_protects_between_messages)
{
    pair = open_pair();

    struct connection *connection = &pair.connection;
    char *buffer = cached_buffer();
    const long pins = device->pins;
    for (int round = 1; round <= ROUNDS; round++) {
        struct fi_context2 contexts[2];

        EXPECT_OK(mprotect(memset(buffer, round, SIZE), SIZE, PROT_READ));
        POST(connection, fi_recv(connection->target, pair.inbox, SIZE, NULL, 0, &contexts[0]));
        POST(connection, fi_send(connection->initiator, buffer, SIZE, NULL, 0, &contexts[1]));
        EXPECT(await_completion(connection) && await_completion(connection));
        EXPECT(all_bytes_are(pair.inbox, SIZE, round));
        EXPECT_OK(mprotect(buffer, SIZE, READ_WRITE));
    }
    printf("%ld\n", device->pins - pins);
}

CASE(grows_a_block_slowly)
{
    keep_blocks_in_the_heap();
    pair = open_pair();

    const long pins = device->pins;
    char *block = NULL;
    for (int round = 0; round < 5; round++) {
        EXPECT(block = realloc(block, SIZE + round * PAGE));
        sleep_ms(300);
        send_from(block);
    }
    printf("%ld\n", device->pins - pins);
}

CASE(allocates_from_the_heap)
{
    keep_blocks_in_the_heap();
    pair = open_pair();

    const long pins = device->pins;
    for (int round = 0; round < ROUNDS; round++) {
        char *block = malloc(SIZE);

        send_from(block);
        free(block);
        EXPECT(malloc(SIZE / 3)); /* This moves the next block, which is then registered anew. */
    }
    printf("%ld\n", device->pins - pins);
}

CASE(userfaultfd_lost)
{
    pair = open_pair();

    char *buffer = cached_buffer();
    EXPECT(syscall(SYS_userfaultfd, UFFD_USER_MODE_ONLY) >= 0);
    for (int round = 0; round < ROUNDS; round++) {
        replace_around_libc(buffer);
        for (int turn = 0; turn < 3; turn++)
            send_from(buffer);
    }
}

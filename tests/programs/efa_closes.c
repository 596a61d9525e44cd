/*
 * Which thread closes a dead region on EFA, whose atomics use regions with no lock. The stand-in device
 * tells.
 */
#include "tests/fakes/efa/efa.h"
#include "tests/programs/support/kernel.h"
#include "tests/programs/support/support.h"

#include <rdma/fi_endpoint.h>
#include <stdlib.h>

#define SIZE (64 * KIB)

/* On a domain where the reaper may close, it does so within a millisecond or so. */
enum { REAPERS_CHANCE_MS = 200 };

static void register_and_unmap(struct fid_domain *domain)
{
    char *buffer = map_filled(SIZE, 0);

    for (int turn = 0; turn < 2; turn++)
        register_and_close(domain, buffer, SIZE, FI_SEND);
    EXPECT_OK(munmap(buffer, SIZE));
}

CASE(by_the_reaper)
{
    const struct link link = open_link("efa");

    register_and_unmap(link.domain);
    EXPECT_SOON(efa_counters()->unpins_by_other_threads == 1);
}

CASE(within_the_next_close)
{
    const struct link link = open_link_with(hints_with("efa", "atomic"));
    struct fid_mr *other = must_register(link.domain, map_filled(SIZE, 0), SIZE, FI_REMOTE_READ);

    register_and_unmap(link.domain);
    EXPECT_THAT(efa_counters()->pins, ==, 2);
    sleep_ms(REAPERS_CHANCE_MS);
    must_close(other);
    EXPECT_THAT(efa_counters()->pinned_bytes, ==, 0);
    EXPECT_THAT(efa_counters()->unpins_by_other_threads, ==, 0);
}

/* From 2.3.1 a program may ask an open domain for more capabilities. */
CASE(once_an_endpoint_adds_atomics)
{
    const struct link link = open_link("efa");
    struct fi_info *hints = hints_with("efa", "atomic"), *info;
    struct fid_ep *endpoint;

    register_and_close(link.domain, map_filled(SIZE, 0), SIZE, FI_SEND);
    hints->domain_attr->domain = link.domain;
    EXPECT_OK(fi_getinfo(fi_version(), NULL, NULL, 0, hints, &info));
    EXPECT_OK(fi_endpoint(link.domain, info, &endpoint, NULL));

    const long before = efa_counters()->unpins_by_other_threads;
    register_and_unmap(link.domain);
    sleep_ms(REAPERS_CHANCE_MS);
    EXPECT_THAT(efa_counters()->unpins_by_other_threads, ==, before);
}

static _Atomic bool close_began, close_ended;

static void linger_in_close(void)
{
    close_began = true;
    sleep_ms(REAPERS_CHANCE_MS);
    close_ended = true;
}

/* The provider has freed the key and not yet forgotten it, so a registration must not go on. */
CASE(during_a_registration)
{
    const struct link link = open_link("efa");

    efa_counters()->after_next_unpin = linger_in_close;
    register_and_unmap(link.domain);
    EXPECT_SOON(close_began);
    must_register(link.domain, map_filled(SIZE, 0), SIZE, FI_SEND);
    EXPECT(close_ended);
}

/* Widening first closes the regions that it makes redundant, on the thread that registers. */
static void *widen_a_block(void *domain)
{
    char *block = memset(malloc(4 * SIZE), 1, 4 * SIZE);

    for (size_t i = 0; i < 4; i++)
        register_and_close(domain, block + i * SIZE, SIZE, FI_RECV);
    return block;
}

CASE(by_a_miss_on_another_thread)
{
    const struct link link = open_link("efa");

    efa_counters()->after_next_unpin = linger_in_close;
    spawn_thread(widen_a_block, link.domain);
    EXPECT_SOON(close_began);
    must_register(link.domain, map_filled(SIZE, 0), SIZE, FI_SEND);
    EXPECT(close_ended);
    _exit(0);
}

static char *released;

static void release_and_await_unpin(void)
{
    EXPECT_OK(munmap(released, SIZE));
    EXPECT_SOON(efa_counters()->unpins_by_other_threads == 1);
}

CASE(during_a_slow_pin)
{
    const struct link link = open_link("efa");

    released = map_filled(SIZE, 0);
    register_and_close(link.domain, released, SIZE, FI_SEND);
    efa_counters()->after_next_pin = release_and_await_unpin;
    must_register(link.domain, map_filled(SIZE, 0), SIZE, FI_SEND);
    EXPECT(!efa_counters()->after_next_pin);
}

/* The lives of buffers, as programs lead them. Each case takes PROVIDER SIZE. */
#include "tests/bench/worker.h"

#include <sched.h>
#include <semaphore.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

#define ARENA_SIZE (2048 * MIB)

static struct fid_domain *domain;
static size_t size;

static void open_domain(void)
{
    domain = open_link(argument(0, "pin")).domain;
    size = number_argument(1, MIB);
}

static char *used(char *buffer, int times)
{
    touch(buffer, size);
    for (int i = 0; i < times; i++)
        register_and_close(domain, buffer, size, LOCAL_RIGHTS);
    return buffer;
}

static double use_fresh_mappings(size_t count)
{
    return TIMED(count, munmap(used(reserve(size), 1), size));
}

CASE(fresh)
{
    open_domain();
    serve(use_fresh_mappings);
}

static double use_fresh_blocks(size_t count)
{
    return TIMED(count, free(used(malloc(size), 1)));
}

CASE(recurring)
{
    open_domain();
    serve(use_fresh_blocks);
}

static double unmap_used(size_t count)
{
    double took = 0;

    for (size_t i = 0; i < count; i++) {
        char *buffer = used(reserve(size), 2);
        took += TIMED(1, munmap(buffer, size));
    }
    return took;
}

CASE(unmap)
{
    open_domain();
    serve(unmap_used);
}

static char *arena;
static size_t walked;

/* Only the registration and the close are timed: the pages are resident by then. */
static double walk_arena(size_t count)
{
    char *first = arena + walked;

    walked += count * size;
    EXPECT(walked <= ARENA_SIZE);
    touch(first, count * size);
    return TIMED(count, register_and_close(domain, first + turn * size, size, LOCAL_RIGHTS));
}

/* ... LEAD: that many slices are walked first, to fill the cache to its limits */
CASE(arena)
{
    open_domain();
    arena = reserve(ARENA_SIZE);
    walk_arena(number_argument(2, 0));
    serve(walk_arena);
}

static char *source, *sink;
static struct fid_mr *standing;

static void send_once(void)
{
    struct fid_mr *region = standing ? standing : must_register(domain, source, size, LOCAL_RIGHTS);

    EXPECT_OK(pin->read(fi_mr_desc(region), source, sink, size));
    if (!standing)
        must_close(region);
}

static double send_many(size_t count)
{
    return TIMED(count, send_once());
}

/* ... once|each */
CASE(transfer)
{
    open_domain();
    source = map_filled(size, 1);
    sink = map_filled(size, 0);
    if (!strcmp(argument(2, "each"), "once"))
        standing = must_register(domain, source, size, LOCAL_RIGHTS);
    send_once();
    serve(send_many);
    EXPECT(all_bytes_are(sink, size, 1));
}

static double use_new_keys(size_t count)
{
    static uint64_t key;
    struct fid_mr *region;

    return TIMED(count, {
        EXPECT_OK(fi_mr_reg(domain, source, size, LOCAL_RIGHTS, 0, ++key, 0, &region, NULL));
        must_close(region);
    });
}

CASE(rekey)
{
    open_domain();
    source = map_filled(size, 1);
    serve(use_new_keys);
}

static sem_t closing;

static void note_close(enum pin_event event, void *start, size_t length)
{
    if (event == PIN_BEFORE_CLOSE)
        sem_post(&closing);
}

/* The time includes this thread's own waking, so it errs on the long side. */
static void free_and_await_unpin(char *block, const struct timespec *deadline)
{
    free(block);
    EXPECT_OK(sem_timedwait(&closing, deadline));
    while (pin->counters->live_regions)
        sched_yield();
}

static double time_unpinning(size_t count)
{
    double took = 0;

    for (size_t i = 0; i < count; i++) {
        const struct timespec deadline = {time(NULL) + PATIENCE_MS / 1000};
        char *block = used(malloc(size), 2);

        sleep_ms(1); /* so that the reaper is asleep */
        EXPECT_THAT(pin->counters->live_regions, ==, 1);
        took += TIMED(1, free_and_await_unpin(block, &deadline));
    }
    return took;
}

CASE(unpin)
{
    open_domain();
    sem_init(&closing, 0, 0);
    pin->settings->callback = note_close;
    serve(time_unpinning);
}

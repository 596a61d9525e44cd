/*
 * Programs that allocate a buffer for each message, in other shapes than a simple loop. Each takes the size
 * of a message, and must come to need no real registrations.
 */
#include "tests/programs/support/kernel.h"
#include "tests/programs/support/support.h"

#include <malloc.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

enum { MESSAGES = 400 };

struct message {
    char *buffer;
    struct fid_mr *region;
};

static struct fid_domain *domain;
static size_t size;

static void start(void)
{
    mallopt(M_MMAP_THRESHOLD, 32 * MIB);
    domain = open_link("pin").domain;
    size = number_argument(0, 0);
}

static struct message post(char *buffer)
{
    const bool under_cover = getenv("FIMRC_REMOTE");

    return (struct message){buffer,
                            must_register(domain, buffer, size, under_cover ? REMOTE_RIGHTS : LOCAL_RIGHTS)};
}

static void *complete(void *argument)
{
    const struct message *message = argument;

    must_close(message->region);
    free(message->buffer);
    return NULL;
}

/* usage: keeps_a_window_in_flight SIZE MESSAGES_IN_FLIGHT */
CASE(keeps_a_window_in_flight)
{
    const size_t width = number_argument(1, 1);
    struct message window[32] = {0};

    start();
    for (size_t i = 0; i < MESSAGES; i++) {
        if (window[i % width].buffer)
            complete(&window[i % width]);
        window[i % width] = post(malloc(size));
    }
    EXPECT_THAT(pin->counters->registrations, <=, 5 * width);
}

static void hand_over(char *buffer, void *(*completion)(void *))
{
    struct message message = post(buffer);

    join_thread(spawn_thread(completion, &message));
}

CASE(frees_on_another_thread)
{
    start();
    for (int i = 0; i < MESSAGES; i++)
        hand_over(malloc(size), complete);
    EXPECT_THAT(pin->counters->registrations, <=, 16);
}

static void send_one(void)
{
    struct message message = post(malloc(size));

    complete(&message);
}

static void *complete_and_reply(void *message)
{
    complete(message);
    send_one();
    return NULL;
}

CASE(frees_on_a_thread_that_replies)
{
    start();
    for (int i = 0; i < MESSAGES; i++)
        hand_over(malloc(size), complete_and_reply);
    EXPECT_THAT(pin->counters->registrations, <=, 16);
}

CASE(sends_from_many_fibers)
{
    enum { FIBERS = 200, STACK = 64 << 10 };
    char *stacks = map_filled((size_t)FIBERS * STACK, 0);
    static ucontext_t fiber, scheduler;

    start();
    for (size_t i = 0; i < MESSAGES; i++) {
        EXPECT_OK(getcontext(&fiber));
        fiber.uc_stack = (stack_t){.ss_sp = stacks + i % FIBERS * STACK, .ss_size = STACK};
        fiber.uc_link = &scheduler;
        makecontext(&fiber, send_one, 0);
        EXPECT_OK(swapcontext(&scheduler, &fiber));
    }
    EXPECT_THAT(pin->counters->registrations, <=, 16);
}

/* At first one buffer in ten is stored instead of being sent, and a new one must take its place. */
CASE(stores_some_of_its_buffers)
{
    static void *volatile stored[MESSAGES];
    static volatile int turns = 2 * MESSAGES;

    start();
    for (int i = 0; i < turns; i++) {
        char *volatile buffer = malloc(size);

        if (i < MESSAGES && i % 10 == 9) {
            stored[i] = buffer;
        } else {
            struct message message = post(buffer);

            complete(&message);
        }
    }
    EXPECT(stored[9]);
    EXPECT_THAT(pin->counters->registrations, <=, MESSAGES / 10 + 16);
}

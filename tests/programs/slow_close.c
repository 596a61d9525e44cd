/* How the reaper's closes and the program's registrations take turns. usage: slow_close CASE PROVIDER */
#include "tests/programs/support/support.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/mman.h>

static atomic_bool close_began, closing, overlapped;

static void on_event(enum pin_event event, void *start, size_t length)
{
    if (event == PIN_BEFORE_REGISTER && closing)
        overlapped = true;
    if (event != PIN_BEFORE_CLOSE || close_began)
        return;
    closing = close_began = true;
    for (const uint64_t end = now_ms() + 500; !overlapped && now_ms() < end;)
        sleep_ms(1);
    closing = false;
}

CASE(beside_one_registration)
{
    const struct link link = open_link(argument(0, "pin"));
    char *first = map_filled(4 * KIB, 0), *second = map_filled(4 * KIB, 0);

    register_and_close(link.domain, first, 4 * KIB, FI_RECV);
    pin->settings->callback = on_event;
    EXPECT_OK(madvise(first, 4 * KIB, MADV_DONTNEED));
    EXPECT_SOON(close_began);
    register_and_close(link.domain, second, 4 * KIB, FI_RECV);
    puts(overlapped ? "overlapped" : "apart");
}

static atomic_int registrations_begun;
static atomic_bool done;

/* Each registration lasts until the next has begun, or else for a while, so that there is never a gap. */
static void overlap(enum pin_event event, void *start, size_t length)
{
    if (event != PIN_BEFORE_REGISTER)
        return;

    const int own = ++registrations_begun;
    for (const uint64_t end = now_ms() + 200; registrations_begun == own && !done && now_ms() < end;)
        sleep_ms(1);
}

static void *register_uncached(void *domain)
{
    char *shared = mmap(NULL, 4 * KIB, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

    while (!done)
        register_and_close(domain, shared, 4 * KIB, FI_RECV);
    return NULL;
}

CASE(beside_endless_registrations)
{
    const struct link link = open_link(argument(0, "pin"));
    char *buffer = map_filled(4 * KIB, 0);
    pthread_t threads[3];

    register_and_close(link.domain, buffer, 4 * KIB, FI_RECV);
    pin->settings->callback = overlap;
    for (int i = 0; i < 3; i++)
        EXPECT_OK(pthread_create(&threads[i], NULL, register_uncached, link.domain));
    EXPECT_SOON(registrations_begun > 10);
    EXPECT_OK(madvise(buffer, 4 * KIB, MADV_DONTNEED));
    EXPECT(wait_for_unpin(buffer, 4 * KIB));
    done = true;
    for (int i = 0; i < 3; i++)
        EXPECT_OK(pthread_join(threads[i], NULL));
}

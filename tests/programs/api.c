/* fimrc.h, on the pin provider. */
#include "tests/programs/support/support.h"

#include <fcntl.h>
#include <fimrc.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#define SIZE (64 * KIB)
#define REAL (pin->counters->registrations)
#define LIVE (pin->counters->live_regions)

static struct link fabric;
static char *first, *second;

static void start(void)
{
    first = first ? first : map_filled(SIZE, 0);
    second = map_filled(3 * SIZE, 0) + SIZE;
    fabric = open_link("pin");
}

static void use(char *buffer)
{
    register_and_close(fabric.domain, buffer, SIZE, LOCAL_RIGHTS);
}

static bool is_cached(const char *buffer)
{
    return pin->overlapping(buffer, SIZE);
}

static uint64_t counted(const char *name)
{
    uint64_t value;

    EXPECT_OK(fimrc_counter(name, &value));
    return value;
}

/* Under a short idle timeout. One range is pinned before any fabric is open, and one while it is held. */
CASE(pin_against_time)
{
    EXPECT_OK(fimrc_pin(first = map_filled(SIZE, 0), SIZE));
    start();
    use(first);
    struct fid_mr *held = must_register(fabric.domain, second, SIZE, LOCAL_RIGHTS);
    EXPECT(!fimrc_pin(second + 1, 1) && !fimrc_pin(second + 1, 1));
    must_close(held);
    EXPECT_OK(fimrc_unpin(second + 1, 1));

    char *other = map_filled(SIZE, 0);
    for (int i = 0; i < 2; i++) {
        use(other);
        EXPECT(wait_for_unpin(other, SIZE));
    }
    use(first);
    use(second);
    EXPECT_THAT(REAL, ==, 4);
    EXPECT(!fimrc_unpin(first, SIZE) && !fimrc_unpin(second + 1, 1));
    EXPECT_SOON(LIVE == 0);
}

/* Under limits that leave room for nothing. */
CASE(pin_against_limits)
{
    start();
    EXPECT_OK(fimrc_pin(first, SIZE));
    for (int i = 0; i < 5; i++) {
        use(first);
        use(second);
    }
    EXPECT(REAL == 6 && is_cached(first) && !is_cached(second));
    EXPECT(!fimrc_unpin(first, SIZE) && !is_cached(first));
}

CASE(pinned_memory_is_still_never_stale)
{
    start();
    EXPECT(!fimrc_pin(first, SIZE) && transfer_carries(fabric.domain, first, SIZE, FI_SEND, 'A'));
    EXPECT(!madvise(first, SIZE, MADV_DONTNEED) &&
           transfer_carries(fabric.domain, first, SIZE, FI_SEND, 'B'));
    EXPECT(!munmap(first, SIZE) && wait_for_unpin(first, SIZE));
}

CASE(a_pinned_region_gives_way_to_a_full_provider_and_to_its_domains_close)
{
    start();
    pin->settings->max_regions = 1;
    EXPECT(!fimrc_pin(first, SIZE) && !fimrc_pin(second, SIZE));
    use(first);
    use(second);
    EXPECT(is_cached(second));
    close_link(&fabric);
}

CASE(exclude)
{
    start();
    use(first);
    use(second);
    EXPECT(!fimrc_pin(first, SIZE) && !fimrc_exclude(first + SIZE - 1, 1));
    EXPECT(!is_cached(first) && is_cached(second));
    for (int i = 0; i < 3; i++) {
        use(first);
        EXPECT(!is_cached(first));
    }
    EXPECT_OK(fimrc_include(first + SIZE - 1, 1));
    use(first);
    use(first);
    EXPECT_THAT(REAL, ==, 6);
}

CASE(widening_stops_short_of_an_excluded_range)
{
    start();
    char *block = memset(malloc(4 * SIZE), 0, 4 * SIZE);
    EXPECT_OK(fimrc_exclude(block + 3 * SIZE, SIZE));
    use(block);
    use(block);
    EXPECT(REAL == 1 && !is_cached(block + 3 * SIZE));
}

/* An allocator that punches holes in a file, which nothing else can see. */
CASE(invalidate)
{
    int file = memfd_create("heap", 0);

    start();
    EXPECT_OK(ftruncate(file, 2 * SIZE));
    char *heap = mmap(NULL, 2 * SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    EXPECT(transfer_carries(fabric.domain, heap, SIZE, FI_SEND, 'A'));
    EXPECT_OK(fallocate(file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, SIZE));
    EXPECT_OK(fimrc_invalidate(heap + SIZE, SIZE));
    EXPECT(!transfer_carries(fabric.domain, heap, SIZE, FI_SEND, 'B'));
    EXPECT_OK(fimrc_invalidate(heap + SIZE - 1, 1));
    EXPECT(transfer_carries(fabric.domain, heap, SIZE, FI_SEND, 'C'));
    EXPECT_OK(fimrc_invalidate(heap, SIZE));
    EXPECT(wait_for_unpin(heap, SIZE));
}

static volatile sig_atomic_t signals;

static void on_alarm(int number)
{
    signals += fimrc_invalidate(first, SIZE) == 0;
}

CASE(invalidating_is_safe_in_a_signal_handler)
{
    start();
    signal(SIGALRM, on_alarm);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 200}, {0, 200}}, NULL);
    while (signals < 500)
        use(first);
    signal(SIGALRM, SIG_IGN);
    EXPECT_THAT(counted("invalidations"), >, 0);
    EXPECT(!fimrc_flush() && LIVE == 0);
}

CASE(flush)
{
    char *pinned = map_filled(SIZE, 0);

    start();
    EXPECT_OK(fimrc_pin(pinned, SIZE));
    use(pinned);
    use(first);
    struct fid_mr *held = must_register(fabric.domain, second, SIZE, FI_SEND);
    EXPECT(!fimrc_flush() && !is_cached(first) && is_cached(pinned) && pin_matches(held, second, SIZE));
    must_close(held);
    EXPECT(!is_cached(second));
    use(first);
}

CASE(counters)
{
    char on_stack[SIZE];

    EXPECT_THAT(counted("requests"), ==, 0);
    start();
    for (int i = 0; i < 5; i++)
        use(first);
    register_and_close(fabric.domain, on_stack, SIZE, REMOTE_RIGHTS);
    for (int i = 0; argument(i, NULL); i++)
        printf("%d\n", (int)counted(argument(i, NULL)));
}

/* Prints what the dump should be, after writing the dump itself to stderr. */
CASE(dump)
{
    char *third = map_filled(SIZE, 0);

    EXPECT_OK(fimrc_dump(STDERR_FILENO));
    start();
    register_and_close(fabric.domain, first, SIZE, FI_SEND | FI_RECV);
    must_register(fabric.domain, second, KIB, FI_REMOTE_READ);
    must_register(fabric.domain, third, KIB, FI_REMOTE_WRITE);
    EXPECT(!fimrc_pin(first, 1) && !fimrc_invalidate(third, 1));
    fimrc_exclude(third, 1); /* which waits for the table to settle */
    EXPECT_OK(fimrc_dump(STDERR_FILENO));
    printf("%p 65536 space=0 holders=0 state=pinned rights=recv,send\n"
           "%p 1024 space=0 holders=1 state=live rights=remote_read\n"
           "%p 1024 space=0 holders=1 state=dead rights=remote_write\n",
           first, second, third);
}

CASE(misuse)
{
    int (*const marks[][2])(const void *, size_t) = {{fimrc_pin, fimrc_unpin},
                                                     {fimrc_exclude, fimrc_include}};
    uint64_t value = 7;
    char *wild = (char *)(64 * KIB);

    for (int i = 0; i < 2; i++) {
        EXPECT(marks[i][0](wild, 0) == -EINVAL && marks[i][0](wild, SIZE_MAX) == -EINVAL);
        EXPECT(marks[i][1](wild, 0) == -EINVAL && marks[i][1](wild, 1) == -ENOENT);
        for (int n = 0; n < FIMRC_MAX_RANGES; n++)
            EXPECT_OK(marks[i][0](wild + n, 2));
        EXPECT(marks[i][0](wild, 2) == -ENOSPC && marks[i][1](wild, 1) == -ENOENT);
        EXPECT_THAT(marks[!i][1](wild, 2), ==, -ENOENT);
        for (int n = 0; n < FIMRC_MAX_RANGES; n++)
            EXPECT_OK(marks[i][1](wild + n, 2));
        if (!i)
            start();
    }
    use(first);
    errno = EDOM;
    EXPECT(fimrc_invalidate(NULL, 0) == 0 && fimrc_invalidate(wild, SIZE_MAX) == -EINVAL);
    EXPECT(fimrc_counter(NULL, &value) == -EINVAL && fimrc_counter("hits", NULL) == -EINVAL);
    EXPECT(fimrc_counter("hit", &value) == -ENOENT && fimrc_counter("", &value) == -ENOENT && value == 7);
    EXPECT(fimrc_dump(-1) == -EBADF && errno == EDOM);
    use(first);
}

CASE(a_dump_that_cannot_be_written_returns_the_error)
{
    int ends[2];

    start();
    use(first);
    EXPECT(!pipe(ends) && !close(ends[0]));
    EXPECT_THAT(fimrc_dump(ends[1]), ==, -EPIPE);
    EXPECT_THAT(fimrc_dump(open("/dev/full", O_WRONLY)), ==, -ENOSPC);
}

static void spoil_errno(enum pin_event event, void *start, size_t length)
{
    errno = EIO;
}

CASE(errno_survives_the_providers_closes)
{
    start();
    pin->settings->callback = spoil_errno;
    use(first);
    use(second);
    errno = EDOM;
    EXPECT(!fimrc_exclude(first, SIZE) && !fimrc_flush() && LIVE == 0 && errno == EDOM);
}

CASE(a_forked_childs_calls_leave_the_parents_regions_alone)
{
    int status;

    start();
    struct fid_mr *held = must_register(fabric.domain, first, SIZE, LOCAL_RIGHTS);
    pid_t child = fork();
    if (!child)
        _exit(fimrc_invalidate(first, SIZE) || fimrc_flush() || fimrc_exclude(first, SIZE) ||
              counted("requests") || pin->counters->inherited_closes);
    EXPECT(waitpid(child, &status, 0) == child && status == 0);
    EXPECT(pin_matches(held, memset(first, 'A', SIZE), SIZE) && LIVE == 1);
}

static void *meddle(void *seed)
{
    uint64_t state = (uintptr_t)seed;

    for (int i = 0; i < 2000; i++) {
        uint64_t choice = next_random(&state);
        char *buffer = choice & 64 ? first : second;

        EXPECT_OK(choice % 8 == 0   ? fimrc_pin(buffer, SIZE)
                  : choice % 8 == 1 ? fimrc_exclude(buffer, SIZE)
                                    : 0);
        struct fid_mr *region = must_register(fabric.domain, buffer, SIZE, FI_SEND);
        EXPECT_OK(choice % 8 == 2 ? fimrc_flush() : choice % 8 == 3 ? fimrc_invalidate(buffer, 1) : 0);
        EXPECT(pin_matches(region, buffer, 1));
        must_close(region);
        EXPECT_OK(choice % 8 == 0   ? fimrc_unpin(buffer, SIZE)
                  : choice % 8 == 1 ? fimrc_include(buffer, SIZE)
                                    : 0);
    }
    return NULL;
}

CASE(threads_may_call_it_all_at_once)
{
    pthread_t threads[4];

    start();
    for (uintptr_t i = 0; i < 4; i++)
        EXPECT_OK(pthread_create(&threads[i], NULL, meddle, (void *)i));
    for (int i = 0; i < 4; i++)
        EXPECT_OK(pthread_join(threads[i], NULL));
    EXPECT(!fimrc_flush() && LIVE == 0 && counted("requests") == 8000);
}

/*
 * The paths beside the hit: first calls, misses in crowded processes, and releases. Two can be done only once
 * in a process, so each of their launches has one round.
 */
#include "tests/bench/worker.h"

#include "tests/programs/support/kernel.h"

#include <sched.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { THREADS = 1000, TWINS = 4096, MAPPINGS = 50000, IN_FLIGHT = 64, REPEATS = 20 };

#define BUFFER_SIZE (64 * KIB)

static struct fid_domain *domain;
static char *pool;
static pthread_barrier_t barrier;

static void open_domain(void)
{
    pool = map_filled(MIB, 1);
    domain = open_link("pin").domain;
}

static void use(void *buffer, size_t size)
{
    register_and_close(domain, buffer, size, LOCAL_RIGHTS);
}

static struct fid_mr *hold_with_context(void *buffer, size_t context)
{
    struct fid_mr *region;

    EXPECT_OK(fi_mr_reg(domain, buffer, 4 * KIB, LOCAL_RIGHTS, 0, 0, 0, &region, (void *)context));
    return region;
}

static double processor_ns(clockid_t clock)
{
    struct timespec used;

    clock_gettime(clock, &used);
    return (double)used.tv_sec * 1e9 + (double)used.tv_nsec;
}

/* Returns once each thread has waited at the barrier. */
static void start_threads(void *(*run)(void *), unsigned count)
{
    pthread_attr_t attributes;
    pthread_t thread;

    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 256 * KIB);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_barrier_init(&barrier, NULL, count + 1);
    for (unsigned i = 0; i < count; i++)
        EXPECT_OK(pthread_create(&thread, &attributes, run, NULL));
    pthread_barrier_wait(&barrier);
}

static void *use_and_end(void *unused)
{
    use(pool, 64);
    pthread_barrier_wait(&barrier);
    return NULL;
}

static void *use_and_stay(void *unused)
{
    use_and_end(NULL);
    pause();
    return NULL;
}

static double register_first(size_t count)
{
    return TIMED(count, use(pool, MIB));
}

CASE(first)
{
    open_domain();
    serve(register_first);
}

static double use_static_data(size_t count)
{
    static char initialised[MIB] = {1};

    return TIMED(count, use(initialised, MIB));
}

CASE(static_data)
{
    open_domain();
    serve(use_static_data);
}

static pthread_mutex_t turn_lock = PTHREAD_MUTEX_INITIALIZER;
static double stacks_ns;

static void *use_own_stack(void *unused)
{
    char buffer[32 * KIB] = {1};

    pthread_barrier_wait(&barrier);
    pthread_mutex_lock(&turn_lock);
    use(buffer, sizeof buffer);

    const double began = processor_ns(CLOCK_THREAD_CPUTIME_ID);
    for (int i = 0; i < REPEATS; i++)
        use(buffer, sizeof buffer);
    stacks_ns += processor_ns(CLOCK_THREAD_CPUTIME_ID) - began;
    pthread_mutex_unlock(&turn_lock);
    pthread_barrier_wait(&barrier);
    return NULL;
}

static double use_stacks(size_t count)
{
    start_threads(use_own_stack, (unsigned)(count / REPEATS));
    pthread_barrier_wait(&barrier);
    return stacks_ns;
}

CASE(stacks)
{
    open_domain();
    serve(use_stacks);
}

/* One buffer goes to many peers at once, and each request has a context of its own. */
static double hold_twins(size_t count)
{
    static struct fid_mr *held[TWINS];
    static size_t contexts;

    EXPECT_THAT(count, <=, TWINS);
    return TIMED(count, held[turn] = hold_with_context(pool, ++contexts)) +
           TIMED(count, must_close(held[turn]));
}

CASE(twins)
{
    open_domain();
    serve(hold_twins);
}

static struct fid_mr *queue[IN_FLIGHT];
static sem_t full, empty;

static void *close_what_comes(void *unused)
{
    while (sem_wait(&full) == 0) {
        for (int i = 0; i < IN_FLIGHT; i++)
            must_close(queue[i]);
        sem_post(&empty);
    }
    return NULL;
}

static double hand_off(size_t count)
{
    static size_t contexts;
    const double began = processor_ns(CLOCK_PROCESS_CPUTIME_ID);

    for (size_t batch = 0; batch < count / IN_FLIGHT; batch++) {
        for (int i = 0; i < IN_FLIGHT; i++)
            queue[i] = hold_with_context(pool + 8 * KIB, ++contexts);
        sem_post(&full);
        sem_wait(&empty);
    }
    return processor_ns(CLOCK_PROCESS_CPUTIME_ID) - began;
}

/* One thread registers and another closes, after many others have come and gone. */
CASE(handoff)
{
    open_domain();
    start_threads(use_and_end, THREADS);
    EXPECT_SOON(process_status("Threads") < 10);
    spawn_thread(close_what_comes, NULL);
    serve(hand_off);
}

/* Each block is kept, so that only the miss is timed. */
static double use_new_blocks(size_t count)
{
    return TIMED(count, use(memset(malloc(MIB), 1, BUFFER_SIZE), BUFFER_SIZE)); /* NOLINT(*.Malloc) */
}

CASE(beside_threads)
{
    open_domain();
    start_threads(use_and_stay, THREADS);
    EXPECT_SOON(process_status("Threads") > THREADS);
    sleep_ms(100); /* for the last of them to fall asleep */
    serve(use_new_blocks);
}

CASE(among_mappings)
{
    char *area = mmap((void *)(1L << 32), MAPPINGS * PAGE, PROT_NONE, ANONYMOUS, -1, 0);

    refuse_procmap_query();
    open_domain();
    for (size_t i = 0; i < MAPPINGS; i += 2)
        EXPECT_OK(mprotect(area + i * PAGE, PAGE, PROT_READ));
    use(pool, 64);
    serve(use_new_blocks);
}

static double close_and_unmap(size_t count)
{
    double took = 0;

    for (size_t i = 0; i < count; i++) {
        char *buffer = map_filled(BUFFER_SIZE, 1);

        use(buffer, BUFFER_SIZE);

        struct fid_mr *region = must_register(domain, buffer, BUFFER_SIZE, LOCAL_RIGHTS);
        took += TIMED(1, must_close(region); munmap(buffer, BUFFER_SIZE));
        usleep(200);
    }
    return took;
}

CASE(unmap_cached)
{
    open_domain();
    serve(close_and_unmap);
}

static atomic_bool polling;

/* Keeps the thread to the first core that the process may use, or to the second. */
static void stay_on_core(int index)
{
    static cpu_set_t allowed;
    cpu_set_t set;
    int number = 0;

    if (!CPU_COUNT(&allowed))
        EXPECT_OK(sched_getaffinity(0, sizeof allowed, &allowed));
    if (CPU_COUNT(&allowed) < 2)
        skip_program("needs two cores");
    while (!CPU_ISSET(number, &allowed) || index-- > 0)
        number++;
    CPU_ZERO(&set);
    CPU_SET(number, &set);
    EXPECT_OK(sched_setaffinity(0, sizeof set, &set));
}

static void *use_and_poll(void *unused)
{
    stay_on_core(0);
    use(pool, 64);
    for (polling = true; polling;)
        continue;
    return NULL;
}

/* The page was never registered, but a polling thread has registered another in its mapping. */
static double discard_beside(size_t count)
{
    const pthread_t poller = spawn_thread(use_and_poll, NULL);
    volatile char *page = pool + MIB / 2;

    while (!polling)
        usleep(100);

    const double took = TIMED(count, *page = 1; madvise((void *)page, PAGE, MADV_DONTNEED));
    polling = false;
    join_thread(poller);
    return took;
}

CASE(discard_beside)
{
    stay_on_core(1);
    open_domain();
    serve(discard_beside);
}

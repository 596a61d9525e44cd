/* glibc gives back only the top of a heap, so one small block in the wrong place keeps all of it resident. */
#include "tests/programs/footprint/shared.h"

#include <pthread.h>
#include <sys/resource.h>

enum { VALUES = 4096, VALUE = 16 << 10 };

static void *values[VALUES];

static void send_message(size_t size, uint64_t access)
{
    char *message = filled_block(size);

    register_and_close(domain, message, size, access);
    free(message);
    sleep_ms(2);
}

/* The buffers of the messages come to lie at the top. */
static void *fill_and_empty_the_heap(void *unused)
{
    const bool remote = argument_is(0, "remote");
    const size_t size = remote ? 600 : 100000;
    const uint64_t access = remote ? FI_REMOTE_WRITE : LOCAL_RIGHTS;

    send_message(size, access);
    sleep_ms(400);

    const size_t before = resident();
    for (int i = 0; i < VALUES; i++)
        values[i] = filled_block(VALUE);
    for (int turn = 0; turn < 20; turn++)
        send_message(size, access);
    for (int i = 0; i < VALUES; i++)
        free(values[i]);
    for (int turn = 0; turn < 2000 && resident() > before + 16 * MIB; turn++)
        send_message(size, access);
    EXPECT_THAT(resident(), <=, before + 16 * MIB);
    return NULL;
}

/* usage: shrinks_its_heap_between_messages local|remote [on_a_thread] */
CASE(shrinks_its_heap_between_messages)
{
    start();
    if (argument_is(1, "on_a_thread"))
        join_thread(spawn_thread(fill_and_empty_the_heap, NULL));
    else
        fill_and_empty_the_heap(NULL);
}

static pthread_barrier_t all_loaded;
static size_t loaders;

/* Together they fill less than one of the 64 MiB heaps that make up a thread's arena. */
static void *load_share(void *index)
{
    for (size_t i = (size_t)index; i < VALUES * 3 / 4; i += loaders)
        values[i] = filled_block(VALUE);
    pthread_barrier_wait(&all_loaded);
    return NULL;
}

static void load_on_threads(void)
{
    pthread_t threads[8];

    pthread_barrier_init(&all_loaded, NULL, loaders);
    for (size_t i = 0; i < loaders; i++)
        threads[i] = spawn_thread(load_share, (void *)i);
    for (size_t i = 0; i < loaders; i++)
        join_thread(threads[i]);
}

static void register_and_drop_the_values(void)
{
    register_and_close(domain, map_filled(PAGE, 1), PAGE, LOCAL_RIGHTS);

    const size_t loaded = resident();
    for (int i = 0; i < VALUES; i++)
        free(values[i]);
    EXPECT_THAT(resident(), <, loaded - 44 * MIB);
}

/* usage: drops_what_ended_threads_loaded THREADS. A new thread would inherit one of their arenas. */
CASE(drops_what_ended_threads_loaded)
{
    loaders = number_argument(0, 1);
    start();
    load_on_threads();
    register_and_drop_the_values();
    EXPECT_THAT(process_status("Threads"), <=, 3);
}

/* The first loader gets the arena that fimrc's thread has left. */
CASE(drops_what_a_thread_loaded_between_two_fabrics)
{
    struct link probe = open_link("pin");

    register_and_close(probe.domain, map_filled(PAGE, 1), PAGE, LOCAL_RIGHTS);
    close_link(&probe);
    loaders = 1;
    load_on_threads();
    start();
    register_and_drop_the_values();
}

/* The hole has room for a few small blocks, and no more. */
CASE(drops_what_it_loaded_into_its_only_arena)
{
    mallopt(M_ARENA_MAX, 1);
    start();

    void *volatile hole = malloc(100 * KIB);
    for (int i = 0; i < VALUES * 3 / 4; i++)
        values[i] = filled_block(VALUE);
    free(hole);
    register_and_drop_the_values();
}

static void *send_and_show_the_last_buffer(void *size)
{
    char *volatile last = NULL;

    for (int turn = 0; turn < 2 * PARKING_TURNS; turn++) {
        last = filled_block((size_t)size);
        register_and_close(domain, last, (size_t)size, LOCAL_RIGHTS);
        free(last);
    }
    return last; /* NOLINT(clang-analyzer-unix.Malloc) */
}

/* usage: allocates_after_another_threads_messages SIZE. A lasting block would hold up that thread's heap. */
CASE(allocates_after_another_threads_messages)
{
    const size_t size = number_argument(0, 0);

    start();
    register_and_close(domain, map_filled(PAGE, 1), PAGE, LOCAL_RIGHTS);

    const void *theirs = join_thread(spawn_thread(send_and_show_the_last_buffer, (void *)size));
    EXPECT(malloc(size) != theirs);
}

/* Without fimrc each batch leaves the heap empty above the last table, so the next one is new memory. */
CASE(keeps_a_sparse_table_after_each_batch)
{
    enum { BATCHES = 40, BUFFERS = 3, SIZE = 4 << 20 };
    char *buffers[BUFFERS];

    start();

    const size_t before = resident();
    for (int batch = 0; batch < BATCHES; batch++) {
        for (int i = 0; i < BUFFERS; i++) {
            buffers[i] = filled_block(SIZE);
            register_and_close(domain, buffers[i], SIZE, LOCAL_RIGHTS);
        }
        for (int i = 0; i < BUFFERS; i++)
            free(buffers[i]);
        values[batch] = calloc(1, SIZE);
        sleep_ms(5);
    }
    EXPECT_THAT(resident(), <, before + BATCHES * SIZE / 3);
}

/* A wait for the reaper would cost several times such a registration. */
CASE(frees_large_blocks_of_which_it_sent_little)
{
    enum { BLOCKS = 60, SIZE = 300 << 10 };
    struct rusage before, after;

    mallopt(M_MMAP_THRESHOLD, 32 * MIB);
    start();
    for (int i = 0; i < BLOCKS; i++) {
        values[i] = malloc(SIZE);
        register_and_close(domain, values[i], PAGE, LOCAL_RIGHTS);
    }
    getrusage(RUSAGE_THREAD, &before);
    for (int i = 0; i < BLOCKS; i++)
        free(values[i]);
    getrusage(RUSAGE_THREAD, &after);
    EXPECT_THAT(after.ru_nvcsw - before.ru_nvcsw, <, BLOCKS / 2);
}

/* Its result lies above its scratch space, which therefore stays for the arena's next thread. */
static void *run_job(void *unused)
{
    enum { SCRATCH = VALUES / 4 };

    for (int i = 0; i < SCRATCH; i++)
        values[i] = filled_block(VALUE);
    register_and_close(domain, map_filled(PAGE, 1), PAGE, LOCAL_RIGHTS);

    void *result = filled_block(VALUE);
    for (int i = 0; i < SCRATCH; i++)
        free(values[i]);
    return result;
}

static void *watch_without_allocating(void *barrier)
{
    pthread_barrier_wait(barrier);
    pthread_barrier_wait(barrier);
    return NULL;
}

static void close_beside_a_watchdog(struct link *link)
{
    pthread_barrier_t barrier;

    pthread_barrier_init(&barrier, NULL, 2);

    const pthread_t watchdog = spawn_thread(watch_without_allocating, &barrier);
    pthread_barrier_wait(&barrier);
    close_link(link);
    pthread_barrier_wait(&barrier);
    join_thread(watchdog);
}

/* usage: opens_a_fabric_and_a_thread_for_each_job [registers_first|with_a_watchdog] */
CASE(opens_a_fabric_and_a_thread_for_each_job)
{
    const size_t before = resident();

    for (int job = 0; job < 10; job++) {
        struct link link = open_link("pin");

        domain = link.domain;
        if (argument_is(0, "registers_first"))
            register_and_close(domain, map_filled(PAGE, 1), PAGE, LOCAL_RIGHTS);
        join_thread(spawn_thread(run_job, NULL));
        if (argument_is(0, "with_a_watchdog"))
            close_beside_a_watchdog(&link);
        else
            close_link(&link);
    }
    EXPECT_THAT(resident(), <, before + 28 * MIB);
}

/* The first turn raises glibc's thresholds, so the second leaves an arena that is empty but resident. */
static void *work_in_temporary_buffers(void *unused)
{
    for (int turn = 0; turn < 2; turn++) {
        char *first = filled_block(30 * MIB), *second = filled_block(25 * MIB);

        free(second);
        free(first);
    }
    return NULL;
}

CASE(registers_between_two_workers)
{
    start();
    join_thread(spawn_thread(work_in_temporary_buffers, NULL));

    const size_t before = resident();
    register_and_close(domain, map_filled(PAGE, 1), PAGE, LOCAL_RIGHTS);
    join_thread(spawn_thread(work_in_temporary_buffers, NULL));
    EXPECT_THAT(resident(), <, before + 16 * MIB);
}

/* Otherwise the new block would lie above the parked one, whose pages glibc could then not give back. */
CASE(allocates_much_beside_a_parked_heap_block)
{
    mallopt(M_MMAP_THRESHOLD, 32 * MIB);
    start();
    cycle(5 * MIB, 5 * MIB, LOCAL_RIGHTS);
    pin->settings->callback = close_slowly;
    values[0] = malloc(MIB);
    EXPECT_THAT(pin->counters->live_regions, ==, 0);
}

/* The heap then ends just above a multiple of 8 MiB, which is where one of huge pages would begin. */
static void *leave_a_guard_page(void *unused)
{
    const uintptr_t unit = 8 * MIB, size = 60000;
    uintptr_t last;

    do
        last = (uintptr_t)malloc(size);
    while (last % unit < unit - 130000);
    values[0] = malloc(unit - last % unit - size + PAGE + 48);
    EXPECT_OK(mprotect((void *)((last + unit) & -unit), PAGE, PROT_NONE));
    return NULL;
}

CASE(leaves_a_guard_page_in_an_arena)
{
    join_thread(spawn_thread(leave_a_guard_page, NULL));
    start();
    register_and_close(domain, map_filled(PAGE, 1), PAGE, LOCAL_RIGHTS);
}

/* Where glibc gives nothing back, to park a whole window costs nothing. */
CASE(sends_windows_from_a_heap_that_never_shrinks)
{
    enum { WINDOW = 32, ROUNDS = 40 };
    uint64_t learnt = 0;

    mallopt(M_MMAP_MAX, 0);
    mallopt(M_TRIM_THRESHOLD, -1);
    start();
    for (int round = 0; round < ROUNDS; round++) {
        if (round == ROUNDS - 2)
            learnt = pin->counters->registrations;
        for (int i = 0; i < WINDOW; i++) {
            values[i] = filled_block(700 * KIB);
            register_and_close(domain, values[i], 700 * KIB, LOCAL_RIGHTS);
        }
        for (int i = 0; i < WINDOW; i++)
            free(values[i]);
    }
    EXPECT_THAT(pin->counters->registrations, ==, learnt);
}

/* Programs that need their freed memory back. */
#include "tests/programs/footprint/shared.h"

#include <fimrc.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>

/* usage: unpins_before_returning free|realloc|munmap|madvise */
CASE(unpins_before_returning)
{
    const size_t size = 6 * MIB;
    const bool from_malloc = argument_is(0, "free") || argument_is(0, "realloc");

    start();
    char *buffer = from_malloc ? filled_block(size) : map_filled(size, 1);
    register_and_close(domain, buffer, size, LOCAL_RIGHTS);
    pin->settings->callback = close_slowly;
    if (argument_is(0, "free"))
        free(buffer);
    else if (argument_is(0, "realloc"))
        free(realloc(buffer, 64));
    else if (argument_is(0, "munmap"))
        munmap(buffer, size);
    else
        madvise(buffer, size, MADV_DONTNEED);
    EXPECT_THAT(pin->counters->pinned_bytes, ==, 0);
}

static pthread_mutex_t provider_lock = PTHREAD_MUTEX_INITIALIZER;

static void close_under_lock(enum pin_event event, void *start, size_t length)
{
    if (event == PIN_BEFORE_CLOSE) {
        pthread_mutex_lock(&provider_lock);
        pthread_mutex_unlock(&provider_lock);
    }
}

/* The test's time limit is shorter than a full wait for each of the buffers would be. */
CASE(unmaps_under_a_lock_that_a_close_needs)
{
    enum { BUFFERS = 64, BUFFER = 8 << 20 };
    char *mapping = mmap(NULL, (size_t)BUFFERS * BUFFER, READ_WRITE, ANONYMOUS | MAP_NORESERVE, -1, 0);

    start();
    for (size_t offset = 0; offset < (size_t)BUFFERS * BUFFER; offset += BUFFER / 4)
        register_and_close(domain, mapping + offset, 64, LOCAL_RIGHTS);
    pin->settings->callback = close_under_lock;
    pthread_mutex_lock(&provider_lock);
    for (size_t i = 0; i < BUFFERS; i++)
        EXPECT_OK(munmap(mapping + i * BUFFER, BUFFER));
    EXPECT_THAT(pin->counters->live_regions, >, 0);
    pthread_mutex_unlock(&provider_lock);
    EXPECT_SOON(pin->counters->live_regions == 0);
}

/*
 * usage: provider_calls_under_its_lock munmap|free|malloc. A wait for the reaper would be in vain, and
 * after one such wait a hook no longer waits where it should.
 */
CASE(provider_calls_under_its_lock)
{
    const size_t size = 6 * MIB;
    char *own = map_filled(size, 1);

    mallopt(M_MMAP_THRESHOLD, 128 * KIB);
    start();
    char *buffer = argument_is(0, "free") ? filled_block(size) : map_filled(size, 1);
    register_and_close(domain, buffer, size, FI_REMOTE_WRITE);
    register_and_close(domain, own, size, LOCAL_RIGHTS);
    cycle(size, size, LOCAL_RIGHTS);

    pin->settings->callback = close_under_lock;
    pthread_mutex_lock(&provider_lock);
    if (argument_is(0, "munmap"))
        pin->call(munmap, (uintptr_t)buffer, size);
    else if (argument_is(0, "free"))
        pin->call(free, (uintptr_t)buffer, 0);
    else
        pin->call(malloc, 3 * size, 0);
    pthread_mutex_unlock(&provider_lock);

    pin->settings->callback = close_slowly;
    EXPECT_OK(munmap(own, size));
    EXPECT_THAT(pin->overlapping(own, size), ==, 0);
}

static void expect_room_for(const char *call, size_t size)
{
    void *start;

    errno = EDOM;
    if (strcmp(call, "mmap") == 0)
        start = mmap(NULL, size, READ_WRITE, ANONYMOUS, -1, 0);
    else if (strcmp(call, "mremap") == 0)
        start = mremap(map_filled(PAGE, 1), PAGE, size, MREMAP_MAYMOVE);
    else if (strcmp(call, "realloc") == 0)
        start = realloc(malloc(100), size); /* NOLINT(clang-analyzer-unix.Malloc) */
    else
        start = malloc(size);
    EXPECT_MSG(start && start != MAP_FAILED, "%s failed", call);
    EXPECT_THAT(errno, ==, EDOM);
}

/* usage: address_limit malloc|realloc|mmap|mremap local|remote SIZE. There is room for one and a half. */
CASE(address_limit)
{
    const size_t size = number_argument(2, 0);

    /* With these the heap keeps no freed block, and the reaper needs no arena of its own. */
    mallopt(M_MMAP_THRESHOLD, 128 * KIB);
    mallopt(M_ARENA_MAX, 1);
    start();
    register_and_close(domain, map_filled(PAGE, 1), PAGE, LOCAL_RIGHTS);
    pin->settings->callback = close_slowly;
    limit_address_space(size + size / 2);
    cycle(size, MIB, argument_is(1, "remote") ? FI_REMOTE_WRITE : LOCAL_RIGHTS);
    expect_room_for(argument(0, ""), size + size / 4);
}

/*
 * usage: next_phase SIZE. After a loop whose block is parked, it allocates as much again in pieces of SIZE.
 */
CASE(next_phase)
{
    const size_t block = 40 * MIB, piece = number_argument(0, 0);

    start();
    const size_t before = resident();
    cycle(block, block, LOCAL_RIGHTS);
    for (size_t done = 0; done < 12 * MIB; done += piece)
        filled_block(piece);
    EXPECT_THAT(resident(), <, before + 24 * MIB);
}

/* libfabric's own cache registers this buffer once, because the heap keeps its pages. */
CASE(allocates_scratch_space_between_messages)
{
    enum { TURNS = 40 };

    mallopt(M_MMAP_THRESHOLD, 32 * MIB);
    start();
    for (int turn = 0; turn < TURNS; turn++) {
        char *message = malloc(8 * MIB);

        register_and_close(domain, message, 8 * MIB, REMOTE_RIGHTS);
        free(message);
        free(malloc(20 * MIB));
    }
    EXPECT_THAT(pin->counters->registrations, <=, TURNS / 4);
}

/* For a cgroup with room for one block and a quarter. */
CASE(fills_its_cgroup)
{
    start();
    cycle(64 * MIB, 64 * MIB, argument_is(0, "remote") ? LOCAL_RIGHTS | REMOTE_RIGHTS : LOCAL_RIGHTS);
    filled_block(24 * MIB);
}

/* The pool has eight huge pages. */
CASE(maps_most_huge_pages)
{
    const int flags = ANONYMOUS | MAP_HUGETLB | (argument_is(0, "unreserved") ? MAP_NORESERVE : 0);

    start();
    for (int turn = 0; turn < 20; turn++) {
        char *pages = mmap(NULL, 12 * MIB, READ_WRITE, flags, -1, 0);

        EXPECT_MSG(pages != MAP_FAILED, "mapping %d failed", turn);
        for (size_t offset = 0; offset < 12 * MIB; offset += 2 * MIB) {
            pages[offset] = 1;
            register_and_close(domain, pages + offset, 64, LOCAL_RIGHTS);
        }
        EXPECT_OK(munmap(pages, 12 * MIB));
    }
}

CASE(trims_between_messages)
{
    start();
    cycle(MIB, MIB, LOCAL_RIGHTS);
    malloc_trim(0);

    const uint64_t before = pin->counters->registrations;
    cycle(MIB, MIB, LOCAL_RIGHTS);
    EXPECT_THAT(pin->counters->registrations - before, <=, 2);
}

static pthread_barrier_t turns;

static void *allocate_much_and_later_a_little(void *unused)
{
    void *volatile block = malloc(8 * MIB);

    pthread_barrier_wait(&turns);
    pthread_barrier_wait(&turns);
    free(malloc(64));
    return block;
}

/* The small allocation could come from under a provider's lock, where a wait for the reaper would stall. */
CASE(allocates_a_little_on_a_thread_that_once_took_much)
{
    pthread_t thread;

    start();
    pthread_barrier_init(&turns, NULL, 2);
    cycle(40 * MIB, 4 * KIB, LOCAL_RIGHTS);
    EXPECT_OK(pthread_create(&thread, NULL, allocate_much_and_later_a_little, NULL));
    pthread_barrier_wait(&turns);
    cycle(40 * MIB, 4 * KIB, LOCAL_RIGHTS);

    const uint64_t before = pin->counters->registrations;
    pthread_barrier_wait(&turns);
    pthread_join(thread, NULL);
    cycle(40 * MIB, 4 * KIB, LOCAL_RIGHTS);
    EXPECT_THAT(pin->counters->registrations, ==, before);
}

/* For a provider whose regions only the program's thread may close. */
CASE(unmaps_and_closes_nothing_more)
{
    enum { BUFFERS = 16, BUFFER = 3 << 20 };
    char *mapping = map_filled((size_t)BUFFERS * BUFFER, 1);

    domain = open_link_with(hints_with("pin", "domain")).domain;
    for (size_t i = 0; i < BUFFERS; i++)
        register_and_close(domain, mapping + i * BUFFER, BUFFER, LOCAL_RIGHTS);
    EXPECT_OK(munmap(mapping, (size_t)BUFFERS * BUFFER));
    EXPECT_THAT(pin->counters->pinned_bytes, <=, 16 * MIB);
}

/* A second block in the heap would have to fault in its pages. */
CASE(reuses_a_block_that_peers_could_write)
{
    char *first = NULL;

    mallopt(M_MMAP_THRESHOLD, 32 * MIB);
    start();
    register_and_close(domain, map_filled(PAGE, 1), PAGE, LOCAL_RIGHTS);
    pin->settings->callback = close_slowly;
    for (int turn = 0; turn < PARKING_TURNS; turn++) {
        char *block = malloc(MIB);

        first = first ? first : block;
        EXPECT(block < first + MIB / 2);
        register_and_close(domain, block, MIB, FI_REMOTE_WRITE);
        free(block);
    }
}

/* Each turn of that loop would take the parked block and park it again. */
CASE(goes_on_to_a_loop_that_registers_nothing)
{
    uint64_t unparked;

    start();
    cycle(64, 64, LOCAL_RIGHTS);
    for (int turn = 0; turn < 1000; turn++)
        free(malloc(64));
    EXPECT_OK(fimrc_counter("totals.unparked", &unparked));
    EXPECT(unparked > 0 && unparked < 50);
}

/* Lazy deregistration does things in this order. */
CASE(allocates_between_a_free_and_its_close)
{
    mallopt(M_MMAP_THRESHOLD, 32 * MIB);
    start();
    alarm(20);

    char *block = filled_block(2 * MIB);
    filled_block(200 * KIB); /* This keeps the heap from giving the block's pages back. */
    register_and_close(domain, block, 2 * MIB, FI_REMOTE_WRITE);
    struct fid_mr *region = must_register(domain, block, 2 * MIB, FI_REMOTE_WRITE);
    free(block);
    for (int turn = 0; turn < 4; turn++) {
        sleep_ms(10);
        free(filled_block(512 * KIB));
    }
    must_close(region);
    EXPECT_THAT(pin->counters->live_regions, ==, 0);
}

static void suspend_in_close(enum pin_event event, void *start, size_t length)
{
    pin->settings->callback = NULL;
    sleep_ms(20);
    kill(getpid(), SIGSTOP);
    sleep_ms(20);
}

/* The job is suspended for longer than a hook's patience, while one waits for the reaper. */
CASE(is_suspended_during_a_release)
{
    const size_t size = 6 * MIB;
    const pid_t job = fork();
    int status;

    if (job != 0) {
        EXPECT(waitpid(job, &status, WUNTRACED) == job && WIFSTOPPED(status));
        sleep_ms(1100);
        kill(job, SIGCONT);
        await_child(job);
        return;
    }
    start();
    for (int turn = 0; turn < 2; turn++) {
        char *buffer = map_filled(size, 1);

        register_and_close(domain, buffer, size, LOCAL_RIGHTS);
        pin->settings->callback = turn == 0 ? suspend_in_close : close_slowly;
        EXPECT_OK(munmap(buffer, size));
        EXPECT_THAT(pin->counters->pinned_bytes, ==, 0);
    }
}

static char *left_idle;

static void release_in_destructor(void)
{
    EXPECT_OK(munmap(left_idle, MIB));
    cycle(MIB, MIB, FI_REMOTE_WRITE);
    puts(pin->counters->live_regions ? "pinned" : "unpinned");
}

/* usage: releases_in_a_librarys_destructor PLUGIN */
CASE(releases_in_a_librarys_destructor)
{
    start();
    left_idle = map_filled(MIB, 1);
    register_and_close(domain, left_idle, MIB, LOCAL_RIGHTS);
    run_in_destructor(argument(0, ""), release_in_destructor);
}

/* A cache of the program's own closes the remote region long after the free. */
CASE(frees_a_block_under_a_revoked_key)
{
    const size_t size = 2 * MIB;
    struct fid_mr *region = NULL;

    mallopt(M_MMAP_THRESHOLD, 128 * KIB);
    start();
    for (int turn = 0; turn < PARKING_TURNS + 2; turn++) {
        char *block = memset(malloc(size), 'A', size);

        if (region) {
            const struct pin_region_info old = real_region(region);

            pin->peer_write(fi_mr_key(region), (uintptr_t)old.start, "X", 1);
            EXPECT_MSG(block[0] == 'A', "a peer's write reached the next block");
        }
        if (turn == PARKING_TURNS) {
            region = must_register(domain, block, PAGE, FI_REMOTE_WRITE);
            sleep_ms(100);
        }
        register_and_close(domain, block, size, LOCAL_RIGHTS);
        free(block);
    }
}

static void print_live_regions(void)
{
    printf("%d\n", (int)pin->counters->live_regions);
}

static void exit_cleanly(int number)
{
    exit(0); /* NOLINT */
}

/* A close could need a lock that the exiting thread holds, as when it exits from a signal handler. */
CASE(leaves_a_region_idle)
{
    run_in_destructor(argument(0, ""), print_live_regions);
    start();
    register_and_close(domain, map_filled(PAGE, 1), PAGE, LOCAL_RIGHTS);
    if (argument_is(1, "blocks")) {
        sigset_t set;

        sigemptyset(&set);
        sigaddset(&set, SIGPIPE);
        pthread_sigmask(SIG_BLOCK, &set, NULL);
    }
    if (argument_is(1, "signal")) {
        signal(SIGTERM, exit_cleanly);
        raise(SIGTERM);
    }
}

/* glibc maps an arena for a thread at its first free, and the hole that woke the reaper may be where it goes.
 */
CASE(maps_again_where_it_has_unmapped)
{
    char *mapping = map_filled(MIB, 1);

    start();
    register_and_close(domain, mapping, MIB, LOCAL_RIGHTS);

    const long before = process_status("VmSize");
    EXPECT_OK(munmap(mapping, MIB));
    EXPECT_SOON(pin->counters->live_regions == 0);
    sleep_ms(20);
    EXPECT_THAT(process_status("VmSize"), <=, before);
    EXPECT(map_into_hole(mapping, MIB));
}

/* usage: reuses_memory_under_a_dead_region program_closes|held. The reaper can close neither region. */
CASE(reuses_memory_under_a_dead_region)
{
    enum { TURNS = 2000, SIZE = 1 << 20 };
    const bool held = argument_is(0, "held");
    struct rusage before, after;

    mallopt(M_MMAP_THRESHOLD, 32 * MIB);
    mallopt(M_TRIM_THRESHOLD, 64 * MIB);
    domain = open_link_with(held ? hints_for("pin") : hints_with("pin", "domain")).domain;

    char *block = filled_block(SIZE), *mapping = map_filled(SIZE, 1);
    struct fid_mr *on_block = must_register(domain, block, SIZE, LOCAL_RIGHTS);
    struct fid_mr *on_mapping = must_register(domain, mapping, SIZE, LOCAL_RIGHTS);
    if (!held) {
        must_close(on_block);
        must_close(on_mapping);
    }
    free(block);
    getrusage(RUSAGE_THREAD, &before);
    for (int turn = 0; turn < TURNS; turn++) {
        char *volatile again = malloc(SIZE);

        EXPECT(again < block + SIZE && block < again + SIZE);
        free(again);
        EXPECT_OK(munmap(mapping, SIZE));
        EXPECT(map_into_hole(mapping, SIZE));
    }
    getrusage(RUSAGE_THREAD, &after);
    EXPECT_THAT(after.ru_nvcsw - before.ru_nvcsw, <, TURNS / 40);
}

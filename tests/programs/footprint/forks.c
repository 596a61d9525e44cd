/* What a forked child gets, and what libibverbs hides from it. */
#include "tests/programs/footprint/shared.h"

/* Returns the number on the line that begins with `label`. */
static long kib_in(const char *path, const char *label)
{
    FILE *file = fopen(path, "r");
    char line[256];

    EXPECT(file);
    while (fgets(line, sizeof line, file))
        if (strncmp(line, label, strlen(label)) == 0)
            break;
    EXPECT(!feof(file));
    fclose(file);
    return strtol(line + strlen(label), NULL, 10);
}

static void fork_and_expect_less_private_than(size_t size)
{
    const pid_t child = fork();

    if (child == 0) {
        EXPECT_THAT(kib_in("/proc/self/smaps_rollup", "Private_Dirty:") * KIB, <, size);
        _exit(0);
    }
    await_child(child);
}

CASE(forks_again_with_a_slice_open)
{
    const size_t size = 3 * MIB;
    char *mapping = map_filled(size, 1);

    start();
    fork_and_expect_less_private_than(size);
    register_and_close(domain, mapping, size, LOCAL_RIGHTS);
    must_register(domain, mapping, PAGE, LOCAL_RIGHTS);
    fork_and_expect_less_private_than(size);
}

/* usage: forks idle|parked */
CASE(forks)
{
    const size_t size = 3 * MIB;

    start();
    if (argument_is(0, "idle"))
        register_and_close(domain, map_filled(size, 1), size, LOCAL_RIGHTS);
    else
        cycle(size, size, LOCAL_RIGHTS);
    fork_and_expect_less_private_than(size);
}

static _Atomic bool hook_has_returned;

static void outlast_a_hooks_patience(enum pin_event event, void *start, size_t length)
{
    if (event == PIN_BEFORE_CLOSE) {
        pin->settings->callback = NULL;
        while (!hook_has_returned)
            sleep_ms(1);
    }
}

CASE(forks_after_a_slow_close)
{
    const size_t size = 8 * MIB;
    char *mapping = map_filled(size, 1);

    start();
    register_and_close(domain, mapping, size, LOCAL_RIGHTS);
    pin->settings->callback = outlast_a_hooks_patience;
    EXPECT_OK(munmap(mapping, size));
    hook_has_returned = true;
    for (int i = 0; i < 3; i++)
        register_and_close(domain, map_filled(PAGE, 1), PAGE, LOCAL_RIGHTS);
    pin->settings->callback = close_slowly;
    if (fork() == 0)
        _exit(0);
    EXPECT_THAT(pin->counters->live_regions, ==, 0);
}

/* libibverbs counts its regions by address, and hides a page from children only if it has none there. */
CASE(registers_where_a_dead_region_lay)
{
    start();
    for (int turn = 0; turn < 100; turn++) {
        char *mapping = map_filled(MIB, 1);

        register_and_close(domain, mapping, MIB, LOCAL_RIGHTS);
        EXPECT_OK(munmap(mapping, MIB));
        EXPECT(map_into_hole(mapping, MIB));

        struct fid_mr *region = must_register(domain, mapping, MIB, LOCAL_RIGHTS);
        EXPECT_MSG(has_flag(mapping, "dc"), "an open region is not hidden in turn %d", turn);
        must_close(region);
        EXPECT_OK(munmap(mapping, MIB));
    }
}

static _Atomic int closes_begun;

static void expect_no_overlap(enum pin_event event, void *start, size_t length)
{
    if (event == PIN_BEFORE_CLOSE) {
        closes_begun++;
        sleep_ms(50);
    }
    if (event == PIN_BEFORE_REGISTER)
        EXPECT_THAT(pin->overlapping(start, length), ==, 0);
}

/* This is the same race with its window held open, and the program in the role of libibverbs. */
CASE(registers_while_a_dead_region_closes)
{
    start();
    char *mapping = map_filled(MIB, 1);
    EXPECT_OK(madvise(mapping, MIB, MADV_DONTFORK));
    register_and_close(domain, mapping, MIB, LOCAL_RIGHTS);
    pin->settings->callback = expect_no_overlap;
    EXPECT_OK(madvise(mapping, MIB, MADV_DONTNEED));
    EXPECT_SOON(closes_begun == 1);
    must_register(domain, mapping, MIB, LOCAL_RIGHTS);
}

CASE(forks_with_a_slice_open)
{
    start();
    char *mapping = map_filled(MIB, 1);
    register_and_close(domain, mapping, MIB, LOCAL_RIGHTS);
    must_register(domain, mapping, PAGE, LOCAL_RIGHTS);

    const pid_t child = fork();
    if (child == 0)
        _exit(mapping[MIB - 1] != 1);
    await_child(child);
}

/* For a process whose share of memory is about 64 MiB. A child gets a copy of whatever the slices pin. */
CASE(holds_slices_of_many_blocks)
{
    enum { BLOCKS = 8, BLOCK = 2 << 20, SLICE = 4 << 10 };

    start();
    for (int i = 0; i < BLOCKS; i++) {
        char *block = filled_block(BLOCK);

        for (size_t slice = 1; slice <= 32; slice++)
            register_and_close(domain, block + slice * SLICE, SLICE, LOCAL_RIGHTS);
        must_register(domain, block, SLICE, LOCAL_RIGHTS);
    }
    fork_and_expect_less_private_than(8 * MIB);
}

static pthread_mutex_t library_lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic bool fork_began;

static void lock_library(void)
{
    fork_began = true;
    pthread_mutex_lock(&library_lock);
}

static void unlock_library(void)
{
    pthread_mutex_unlock(&library_lock);
}

static void *fork_once(void *unused)
{
    fork_and_expect_less_private_than(64 * MIB);
    return NULL;
}

/* A wait for the reaper would be in vain, and after one such wait a hook no longer waits where it should. */
CASE(unmaps_under_a_lock_that_a_fork_needs)
{
    const size_t size = 6 * MIB;

    pthread_atfork(lock_library, unlock_library, unlock_library);
    start();
    register_and_close(domain, map_filled(PAGE, 1), PAGE, LOCAL_RIGHTS);
    pthread_mutex_lock(&library_lock);

    const pthread_t forker = spawn_thread(fork_once, NULL);
    EXPECT_SOON(fork_began);
    /* Each of these fails, and there is nothing to give back. The time limit is too short for all to wait. */
    alarm(30);
    for (int turn = 0; turn < 100; turn++)
        EXPECT(mmap(NULL, (size_t)1 << 60, READ_WRITE, ANONYMOUS, -1, 0) == MAP_FAILED);
    for (int turn = 0; turn < 2; turn++) {
        char *buffer = map_filled(size, 1);

        register_and_close(domain, buffer, size, LOCAL_RIGHTS);
        pin->settings->callback = close_slowly;
        EXPECT_OK(munmap(buffer, size));
        if (turn == 0) {
            unlock_library();
            join_thread(forker);
        }
    }
    EXPECT_THAT(pin->counters->pinned_bytes, ==, 0);
}

static void linger_in_fork(void)
{
    fork_began = true;
    sleep_ms(100);
}

CASE(needs_a_freed_block_during_a_fork)
{
    const size_t size = 64 * MIB;

    mallopt(M_ARENA_MAX, 1);
    pthread_atfork(linger_in_fork, NULL, NULL);
    start();
    register_and_close(domain, map_filled(PAGE, 1), PAGE, LOCAL_RIGHTS);

    const pthread_t forker = spawn_thread(fork_once, NULL);
    EXPECT_SOON(fork_began);
    limit_address_space(size + size / 2);
    cycle(size, PAGE, FI_REMOTE_WRITE);
    join_thread(forker);
}

/* The handler is the program's, and older than its domain. */
CASE(releases_while_a_fork_waits_for_its_lock)
{
    const size_t size = 6 * MIB;

    pthread_atfork(lock_library, unlock_library, unlock_library);
    start();
    pthread_mutex_lock(&library_lock);

    const pthread_t forker = spawn_thread(fork_once, NULL);
    EXPECT_SOON(fork_began);

    char *buffer = map_filled(size, 1);
    register_and_close(domain, buffer, size, LOCAL_RIGHTS);
    EXPECT_OK(munmap(buffer, size));
    EXPECT_THAT(pin->counters->pinned_bytes, ==, 0);
    unlock_library();
    join_thread(forker);
}

static char *written_back;

static void write_back(void)
{
    register_and_close(domain, written_back, 3 * MIB, LOCAL_RIGHTS);
}

CASE(registers_in_a_fork_handler)
{
    written_back = map_filled(3 * MIB, 1);
    pthread_atfork(write_back, NULL, NULL);
    start();
    fork_and_expect_less_private_than(3 * MIB);
    write_back();
    EXPECT_THAT(pin->counters->live_regions, ==, 1);
}

static pthread_t late_forker;

static void fork_meanwhile(enum pin_event event, void *start, size_t length)
{
    pin->settings->callback = NULL;
    late_forker = spawn_thread(fork_once, NULL);
    EXPECT_SOON(fork_began);
}

CASE(registers_while_a_fork_begins)
{
    pthread_atfork(lock_library, unlock_library, unlock_library);
    start();
    pthread_mutex_lock(&library_lock);
    pin->settings->callback = fork_meanwhile;
    register_and_close(domain, map_filled(MIB, 1), MIB, LOCAL_RIGHTS);
    EXPECT_THAT(pin->counters->live_regions, ==, 0);
    unlock_library();
    join_thread(late_forker);
}

/* Faults that users of other registration caches have met. */
#include "tests/programs/safety/safety.h"

#include <dirent.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <malloc.h>
#include <signal.h>
#include <stdio.h>

CASE(churns)
{
    open_pin();
    start_churn();
    while (churned < 1500)
        sleep_ms(5);
    stop_churn();
}

static char *_Atomic doomed;

/* As rdma-core does under RDMAV_FORK_SAFE=1, with memory of its own to keep the books. */
static void hide_from_children(enum pin_event event, void *start, size_t length)
{
    size_t slack = (uintptr_t)start % PAGE;

    free(malloc(8 * KIB));
    madvise((char *)start - slack, length + slack, event == PIN_BEFORE_CLOSE ? MADV_DOFORK : MADV_DONTFORK);
}

static void *trim_cached_blocks(void *unused)
{
    for (int round = 0; round < 100; round++) {
        char *block = malloc(MIB);
        EXPECT(is_fresh(block + MIB / 2) && is_fresh(block + MIB / 2));
        free(block);
        malloc_trim(0);
    }
    return NULL;
}

CASE(trims_under_a_fork_safe_provider)
{
    mallopt(M_MMAP_THRESHOLD, 32 * MIB);
    mallopt(M_TRIM_THRESHOLD, 128 * KIB);
    open_pin();
    pin->settings->callback = hide_from_children;
    trim_cached_blocks(NULL);
    join_thread(spawn_thread(trim_cached_blocks, NULL));
    expect_nothing_pinned();
}

static void release_memory(enum pin_event event, void *start, size_t length)
{
    char *scratch = map_filled(PAGE, 1);

    EXPECT_OK(madvise(scratch, PAGE, MADV_DONTNEED));
    EXPECT_OK(munmap(scratch, PAGE));
    free(malloc(MAPPED_BLOCK));
    free(atomic_exchange(&doomed, NULL));
}

/* The provider also frees a cached block, in turn from a registration, the reaper's close and an eviction. */
CASE(has_a_provider_that_releases_memory)
{
    open_pin();
    pin->settings->callback = release_memory;
    for (int round = 0; round < 60; round++) {
        char *block = malloc(SIZE), *buffer = map_filled(SIZE, 0);

        EXPECT(is_cached(buffer));
        for (int turn = 0; turn < 2; turn++)
            register_and_close(domain, block, SIZE, round % 2 ? REMOTE_RIGHTS : LOCAL_RIGHTS);
        free(atomic_exchange(&doomed, block));
        if (round % 3)
            expect_noticed(replace_by_madvise, buffer);
        else
            register_and_close(domain, buffer, SIZE, FI_REMOTE_READ);
        EXPECT_OK(munmap(buffer, SIZE));
    }
    free(atomic_exchange(&doomed, NULL));
    expect_nothing_pinned();
}

static atomic_bool all_handed_over;

static void *free_what_arrives(void *unused)
{
    for (; !all_handed_over; sched_yield())
        free(atomic_exchange(&doomed, NULL));
    return NULL;
}

CASE(frees_while_another_thread_registers)
{
    uint64_t seed = 1;

    need_userfaultfd();
    mallopt(M_ARENA_MAX, 1);
    mallopt(M_TRIM_THRESHOLD, 64 * KIB);
    open_pin();
    pthread_t freer = spawn_thread(free_what_arrives, NULL);
    for (int round = 0; round < 1000; round++) {
        size_t size = 8 * KIB << random_below(&seed, 6);
        char *block = malloc(size);

        for (int turn = 0; turn < 2; turn++)
            EXPECT(transfer_carries(domain, block, size, LOCAL_RIGHTS, 2 * round + turn));
        free(atomic_exchange(&doomed, block));
    }
    all_handed_over = true;
    join_thread(freer);
    free(doomed);
    expect_nothing_pinned();
}

static pid_t main_thread;
static atomic_int handled_elsewhere;

static void note_thread(int signal)
{
    handled_elsewhere += gettid() != main_thread;
}

static int signal_every_thread(int signal)
{
    DIR *tasks = opendir("/proc/self/task");
    int count = 0;

    for (const struct dirent *task; (task = readdir(tasks));)
        count += *task->d_name != '.' && !tgkill(getpid(), strtol(task->d_name, NULL, 10), signal);
    closedir(tasks);
    return count;
}

/* Stopping interrupts even a thread that blocks every signal. */
static void stop_and_continue(void)
{
    pid_t parent = getpid(), child = fork();

    if (!child) {
        kill(parent, SIGSTOP);
        sleep_ms(20);
        _exit(kill(parent, SIGCONT));
    }
    await_child(child);
}

CASE(signals_every_thread)
{
    need_userfaultfd();
    main_thread = gettid();
    EXPECT_OK(sigaction(SIGPROF, &(struct sigaction){.sa_handler = note_thread}, NULL));
    open_pin();
    for (int round = 0; round < 3; round++) {
        char *buffer = cached_mapping();

        EXPECT_THAT(signal_every_thread(SIGPROF), >=, 3);
        stop_and_continue();
        EXPECT_OK(RAW(munmap, buffer, SIZE));
        EXPECT(wait_for_unpin(buffer, SIZE));
    }
    EXPECT_THAT(handled_elsewhere, ==, 0);
}

CASE(touches_absent_pages)
{
    char *base = mmap(NULL, 8 * SIZE, READ_WRITE, ANONYMOUS, -1, 0);
    int ends[2];

    need_userfaultfd();
    open_pin();
    EXPECT_OK(pipe(ends));
    for (int round = 0; round < 2; round++) {
        EXPECT(is_cached(base));
        EXPECT_OK(madvise(base, round ? 8 * SIZE : SIZE, MADV_DONTNEED));
        for (char *page = base; page < base + 8 * SIZE; page += 4 * PAGE) {
            EXPECT_THAT(*(volatile char *)page, ==, 0);
            page[PAGE] = 1;
            EXPECT_THAT(write(ends[1], page + 2 * PAGE, 64), ==, 64);
            EXPECT_THAT(read(ends[0], page + 3 * PAGE, 64), ==, 64);
        }
    }
    expect_noticed(replace_by_asm, base);
}

CASE(reads_a_closed_buffer_in_a_child)
{
    char *buffer = map_filled(SIZE, 'P');

    domain = open_link(argument(0, "pin")).domain;
    if (argument_is(1, "hiding"))
        pin->settings->callback = hide_from_children;
    for (int turn = 0; turn < 2; turn++)
        register_and_close(domain, buffer, SIZE, LOCAL_RIGHTS);
    pid_t child = fork();
    if (!child)
        _exit(!all_bytes_are(buffer, SIZE, 'P'));
    await_child(child);
}

CASE(registers_read_only_memory)
{
    char *buffer = map_filled(SIZE, 'R');

    EXPECT_OK(mprotect(buffer, SIZE, PROT_READ));
    domain = open_link(argument(0, "pin")).domain;
    for (int turn = 0; turn < 4; turn++) {
        uint64_t access = turn % 2 ? FI_REMOTE_READ : FI_SEND | FI_WRITE;
        struct fid_mr *region = must_register(domain, buffer, SIZE, access);

        EXPECT(!pin || real_region(region).access == access);
        must_close(region);
    }
}

CASE(walks_through_chunks)
{
    enum { CHUNKS = 1000, CHUNK = 6000 };
    char *block = memset(malloc(CHUNKS * CHUNK), 1, CHUNKS * CHUNK);

    open_pin();
    for (size_t done = 1; done <= CHUNKS; done++) {
        register_and_close(domain, block + (done - 1) * CHUNK, CHUNK, LOCAL_RIGHTS);
        EXPECT_THAT(pin->counters->peak_pinned_bytes, <=, 2 * CHUNKS * CHUNK);
    }
    EXPECT_THAT(pin->counters->pinned_bytes, >=, CHUNKS * CHUNK / 2);
}

/* Every other page, so that watching each range by itself would make two mappings of it. */
CASE(churns_through_ranges)
{
    enum { RANGES = 100000, BATCH = 500 };
    char *base = mmap(NULL, 2 * PAGE * RANGES, READ_WRITE, ANONYMOUS | MAP_NORESERVE, -1, 0);

    need_userfaultfd();
    madvise(base, 2 * PAGE * RANGES, MADV_NOHUGEPAGE);
    open_pin();
    expect_cache_at_work(replace_by_asm);
    int before = count_mappings();
    for (char *batch = base; batch < base + 2 * PAGE * RANGES; batch += 2 * PAGE * BATCH) {
        for (int i = 0; i < 2 * BATCH; i++)
            register_and_close(domain, batch + 2 * PAGE * (i / 2), PAGE, LOCAL_RIGHTS);
        EXPECT_THAT(count_mappings(), <, before + 50);
        EXPECT_OK(madvise(batch, 2 * PAGE * BATCH, MADV_DONTNEED));
    }
    expect_nothing_pinned();
}

enum { ENTRY_POINTS = 9, ALIGNMENT = 8192 };

static char *aligned_to(size_t alignment, void *block)
{
    EXPECT(block && (uintptr_t)block % alignment == 0);
    return block;
}

static char *allocate_through(int entry_point, size_t size)
{
    void *block = NULL;

    switch (entry_point) {
    case 0:
        return malloc(size);
    case 1:
        block = calloc(size / 4, 4);
        EXPECT(all_bytes_are(block, size, 0));
        return block;
    case 2:
        return realloc(malloc(1), size);
    case 3:
        return reallocarray(NULL, size / 4, 4);
    case 4:
        return aligned_to(ALIGNMENT, memalign(ALIGNMENT, size));
    case 5:
        return aligned_to(ALIGNMENT, aligned_alloc(ALIGNMENT, size));
    case 6:
        EXPECT_OK(posix_memalign(&block, ALIGNMENT, size));
        return aligned_to(ALIGNMENT, block);
    case 7:
        return aligned_to(PAGE, valloc(size));
    default: /* jemalloc has no pvalloc, and could not free glibc's block */
        return aligned_to(PAGE, dlsym(RTLD_DEFAULT, "mallctl") ? valloc(size) : pvalloc(size));
    }
}

CASE(pairs_every_entry_point_with_free)
{
    static const size_t sizes[] = {8 * KIB, 256 * KIB, 4 * MIB};

    open_pin();
    for (int turn = 0; turn < 3 * ENTRY_POINTS * 5; turn++) {
        size_t size = sizes[turn / (ENTRY_POINTS * 5)], length = size < SIZE ? size : SIZE;
        char *block = allocate_through(turn % ENTRY_POINTS, size);

        EXPECT_THAT(malloc_usable_size(block), >=, size);
        for (int use = 1; use <= 2; use++)
            EXPECT(transfer_carries(domain, block + size - length, length, LOCAL_RIGHTS, 2 * turn + use));
        free(block);
    }
    if (!argument_is(0, "hidden_free"))
        expect_nothing_pinned();
}

CASE(releases_part_of_a_held_region)
{
    open_pin();
    char *buffer = cached_mapping();
    struct fid_mr *first = must_register(domain, buffer, SIZE, LOCAL_RIGHTS);
    struct fid_mr *second = must_register(domain, buffer + SIZE / 2, SIZE / 2, LOCAL_RIGHTS);

    EXPECT_THAT(pin->counters->registrations, ==, 1);
    EXPECT_OK(madvise(buffer, PAGE, MADV_DONTNEED));
    expect_cache_at_work(replace_by_madvise); /* so the reaper has had its chance */
    must_close(first);
    expect_cache_at_work(replace_by_madvise);
    EXPECT(pin_matches(second, buffer + SIZE / 2, SIZE / 2));
    EXPECT(is_fresh(buffer));
    void *descriptor = fi_mr_desc(second);
    must_close(second);
    EXPECT_SOON(pin->describe(descriptor, &(struct pin_region_info){0}) == -FI_ENOKEY);
}

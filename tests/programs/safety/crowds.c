/* What the hooks cost among many threads and mappings, and in watched memory. Only counts are judged. */
#include "tests/programs/safety/safety.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdio.h>
#include <threads.h>

enum { MAPPINGS = 8000, LINE_OF_THE_LIST = 40 };

static long bytes_read(void)
{
    return field_of("/proc/self/io", "rchar: %ld");
}

static void expect_registered_once(char *buffer)
{
    const uint64_t before = pin->counters->registrations;

    for (int turn = 0; turn < 2; turn++)
        register_and_close(domain, buffer, SIZE, LOCAL_RIGHTS);
    EXPECT_THAT(pin->counters->registrations - before, ==, 1);
}

CASE(misses_among_many_mappings)
{
    open_pin();
    map_a_crowd(MAPPINGS);
    EXPECT(is_cached(map_filled(SIZE, 0)));

    /* A transfer would count as reading too, so these buffers are only registered. */
    const long before = bytes_read();
    for (int i = 0; i < 20; i++) {
        char *mapping = map_filled(2 * SIZE, 0);

        expect_registered_once(malloc(MIB));
        expect_registered_once(mapping);
        if (argument_is(0, "discarding")) {
            replace_by_madvise(mapping);
            expect_registered_once(mapping);
        }
    }
    EXPECT_THAT(bytes_read() - before, <, MAPPINGS * LINE_OF_THE_LIST);
}

/* The hooks see the block being made, but do not follow mapping calls until a fabric is open. */
CASE(shares_a_block_before_its_first_fabric)
{
    char *block = aligned_alloc(PAGE, MAPPED_BLOCK);

    EXPECT(mmap(block, SIZE, READ_WRITE, MAP_SHARED | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == block);
    open_pin();
    cached_mapping();
    EXPECT(!is_cached(block));
}

static void *outlive_main(void *main_thread)
{
    const long before = bytes_read();

    join_thread((pthread_t)main_thread);
    EXPECT_THAT(bytes_read() - before, <, 4 * MAPPINGS * LINE_OF_THE_LIST);
    return NULL;
}

CASE(ends_main_among_many_mappings)
{
    need_userfaultfd();
    open_pin();
    map_a_crowd(MAPPINGS);
    cached_mapping();
    spawn_thread(outlive_main, (void *)pthread_self());
    sleep_ms(50);
    pthread_exit(NULL);
}

static void *stay(void *unused)
{
    pause();
    return NULL;
}

static void forbid_listing_folders(void)
{
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_getdents64, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRAP),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };

    filter_system_calls(code, sizeof code / sizeof *code);
}

/* The hooks do not see these mappings being made writable memory, so each might be some thread's stack. */
CASE(misses_without_listing_threads)
{
    thrd_t c11_thread;

    open_pin();
    for (int i = 0; i < 8; i++)
        spawn_thread(stay, NULL);
    EXPECT(thrd_create(&c11_thread, (thrd_start_t)(void (*)(void))stay, NULL) == thrd_success);
    EXPECT_SOON(other_threads_are_idle());
    EXPECT(is_cached(map_apart(SIZE)));
    EXPECT_SOON(other_threads_are_idle());
    EXPECT(is_cached(map_apart(SIZE)));
    forbid_listing_folders();
    for (int i = 0; i < 8; i++)
        EXPECT(is_cached(map_apart(SIZE)));
}

static void *use_own_stack(void *unused)
{
    char buffer[SIZE];

    EXPECT(is_cached(buffer));
    return NULL;
}

static void *use_stack_both_ways(void *unused)
{
    char buffer[2 * SIZE] = {0};

    EXPECT_OK(mlock(buffer + SIZE + PAGE, 1)); /* This splits the stack's mapping. */
    EXPECT(is_cached(buffer));
    register_and_close(domain, buffer, SIZE, REMOTE_RIGHTS);
    EXPECT_THAT(pin->counters->live_regions, ==, 1);
    return NULL;
}

/* Only the entry with local rights stays, and only as long as its thread. */
CASE(uses_stacks)
{
    open_pin();
    for (int i = 0; i < 3; i++) {
        join_thread(spawn_thread(use_stack_both_ways, NULL));
        expect_nothing_pinned();
    }
    use_stack_both_ways(NULL);
}

static void release_as_told(char *shared_mapping)
{
    if (argument_is(0, "munmap")) {
        EXPECT_OK(munmap(cached_mapping(), SIZE));
    } else if (argument_is(0, "mmap")) {
        EXPECT(mmap(cached_mapping(), SIZE, PROT_NONE, ANONYMOUS | MAP_FIXED, -1, 0) != MAP_FAILED);
    } else if (argument_is(0, "free")) {
        char *block = malloc(MAPPED_BLOCK);

        EXPECT(is_cached(block));
        free(block);
    } else if (argument_is(0, "pthread_exit")) {
        join_thread(spawn_thread(use_own_stack, NULL));
    } else {
        EXPECT(is_cached(shared_mapping));
        replace_by_madvise(shared_mapping + (argument_is(0, "madvise_beside") ? 2 * SIZE : 0));
    }
}

CASE(releases_with_no_event)
{
    need_userfaultfd();
    open_pin();

    char *mapping = map_apart(4 * SIZE);
    EXPECT(is_cached(mapping));

    const long before = sleeps_of("fimrc-watcher");
    for (int i = 0; i < 50; i++)
        release_as_told(mapping);
    EXPECT_THAT(sleeps_of("fimrc-watcher") - before, <, 5);
    expect_noticed(replace_by_asm, mapping);
}

/* glibc trims its heaps in this way. */
CASE(discards_around_libc_beside_an_entry)
{
    need_userfaultfd();
    open_pin();

    char *mapping = map_apart(4 * SIZE);
    EXPECT(is_cached(mapping));

    const long before = sleeps_of("fimrc-watcher");
    for (int i = 0; i < 1000; i++)
        EXPECT_OK(RAW(madvise, mapping + 2 * SIZE, SIZE, MADV_DONTNEED));
    EXPECT_THAT(sleeps_of("fimrc-watcher") - before, <, 50);
    expect_noticed(replace_by_asm, mapping);
    expect_noticed(replace_by_asm, mapping + 2 * SIZE);
}

/* There are more gaps between its entries than may stay unwatched. */
CASE(discards_between_many_entries)
{
    enum { SLABS = 300 };

    need_userfaultfd();
    open_pin();

    char *arena = map_apart(SLABS * 2 * SIZE), *last = arena + (SLABS - 2) * 2 * SIZE;
    for (size_t i = 0; i < SLABS; i++)
        register_and_close(domain, arena + i * 2 * SIZE, PAGE, LOCAL_RIGHTS);

    const long before = sleeps_of("fimrc-watcher");
    for (size_t i = 0; i < SLABS; i++)
        EXPECT_OK(madvise(arena + i * 2 * SIZE + SIZE, SIZE, MADV_DONTNEED));
    EXPECT_THAT(sleeps_of("fimrc-watcher") - before, <, 5);
    expect_noticed(replace_by_asm, last + SIZE);
}

CASE(closes_its_fabric_among_many_mappings)
{
    need_userfaultfd();
    for (int i = 0; i < MAPPINGS; i++)
        map_apart(PAGE);

    struct link link = open_link("pin");
    register_and_close(link.domain, map_apart(SIZE), SIZE, LOCAL_RIGHTS);

    const long before = bytes_read();
    close_link(&link);
    EXPECT_THAT(bytes_read() - before, <, MAPPINGS * LINE_OF_THE_LIST / 4);
}

enum { CONNECTIONS = 600, POOL = 8000 };
static pthread_barrier_t all_connected;

static void *use_the_pool(void *pool)
{
    for (size_t i = 0; i < POOL; i += 500)
        EXPECT(transfer_carries(domain, (char *)pool + i * 64, 64, LOCAL_RIGHTS, 1));
    pthread_barrier_wait(&all_connected);
    return NULL;
}

CASE(shares_a_pool_among_many_threads)
{
    static pthread_t threads[CONNECTIONS];

    open_pin();
    char *pool = map_apart(POOL * 64);
    for (size_t i = 0; i < POOL; i++)
        register_and_close(domain, pool + i * 64, 64, LOCAL_RIGHTS);

    const long before = process_status("RssAnon"), registrations = pin->counters->registrations;
    pthread_barrier_init(&all_connected, NULL, CONNECTIONS);
    for (int i = 0; i < CONNECTIONS; i++)
        threads[i] = spawn_thread(use_the_pool, pool);
    for (int i = 0; i < CONNECTIONS; i++)
        join_thread(threads[i]);
    EXPECT_THAT((process_status("RssAnon") - before) * KIB, <, 16 * MIB);
    EXPECT_THAT(pin->counters->registrations - registrations, <, 100);
    EXPECT_OK(munmap(pool, POOL * 64));
    expect_nothing_pinned();
}

static void *use_the_pool_and_stay(void *pool)
{
    for (int turn = 0; turn < 2 && pool; turn++)
        register_and_close(domain, pool, SIZE, LOCAL_RIGHTS);
    pthread_barrier_wait(&all_connected);
    return stay(NULL);
}

static long memory_of_new_threads(int count, void *pool)
{
    const long before = process_status("RssAnon");
    pthread_attr_t attributes;
    pthread_t thread;

    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 64 * KIB);
    pthread_barrier_init(&all_connected, NULL, count + 1);
    for (int i = 0; i < count; i++)
        EXPECT_OK(pthread_create(&thread, &attributes, use_the_pool_and_stay, pool));
    pthread_barrier_wait(&all_connected);
    return (process_status("RssAnon") - before) * KIB;
}

CASE(keeps_thousands_of_threads)
{
    enum { THREADS = 5000 };

    open_pin();

    char *pool = cached_mapping();
    const long idle_bytes = memory_of_new_threads(THREADS, NULL);
    EXPECT_THAT(memory_of_new_threads(THREADS, pool) - idle_bytes, <, (long)(8 * MIB));
    EXPECT_THAT(pin->counters->registrations, <, 100);
    EXPECT_OK(munmap(pool, SIZE));
    expect_nothing_pinned();
}

/* The hooks leave gaps in the watching of one mapping, and calls around libc must still be seen. */
CASE(discards_at_random)
{
    enum { SLOTS = 1024, STEPS = 6000, MOST_PIECES = 1000 };
    uint64_t seed = number_argument(0, 1);

    need_userfaultfd();
    open_pin();

    char *arena = map_apart(SLOTS * 2 * PAGE);
    EXPECT(is_cached(map_apart(SIZE)));
    const int mappings_before = count_mappings();
    for (int step = 0; step < STEPS; step++) {
        char *page = arena + random_below(&seed, SLOTS) * 2 * PAGE;
        const bool adds_entries = step < STEPS / 3 || step > STEPS * 2 / 3;

        for (int turn = 0; turn < 2 && adds_entries; turn++)
            EXPECT(transfer_carries(domain, page, PAGE, LOCAL_RIGHTS, 1 + step % 255));
        page = arena + random_below(&seed, 2 * SLOTS) * PAGE;
        if (random_below(&seed, 2))
            EXPECT_OK(RAW(madvise, page, PAGE, MADV_DONTNEED));
        else
            EXPECT_OK(madvise(page, PAGE, MADV_DONTNEED));
        if (step % 500 == 0)
            EXPECT_THAT(count_mappings() - mappings_before, <, MOST_PIECES);
    }
    EXPECT(mremap(arena, SLOTS * 2 * PAGE, SLOTS * 4 * PAGE, MREMAP_MAYMOVE) != MAP_FAILED);
}

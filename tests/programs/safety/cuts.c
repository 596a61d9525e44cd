/* Releases all over watched memory neither use up the process's mappings nor keep waiting for the watcher. */
#include "tests/programs/safety/safety.h"

enum { MOST_PIECES = 7000 };

/* usage: replaces_slots at_random|downwards|around_libc */
CASE(replaces_slots)
{
    enum { SLOTS = 24000 };
    uint64_t seed = 1;

    need_userfaultfd();
    open_pin();

    char *window = map_apart(4 * MIB + SIZE + SLOTS * PAGE), *pool = window + 4 * MIB;
    memset(window, 1, 4 * MIB + SIZE + SLOTS * PAGE);
    struct fid_mr *held = must_register(domain, window, 2 * MIB, LOCAL_RIGHTS);
    EXPECT(is_cached(pool));
    const int before = count_mappings();
    for (size_t step = 1; step <= SLOTS / 2; step++) {
        const size_t index = argument_is(0, "downwards") ? SLOTS - 2 * step : random_below(&seed, SLOTS);
        char *slot = pool + SIZE + index * PAGE;

        if (argument_is(0, "around_libc"))
            EXPECT(RAW(mmap, slot, PAGE, READ_WRITE, ANONYMOUS | MAP_FIXED, -1, 0) == (long)slot);
        else
            EXPECT(mmap(slot, PAGE, READ_WRITE, ANONYMOUS | MAP_FIXED, -1, 0) == slot);
        *slot = 2;
    }
    EXPECT_THAT(count_mappings() - before, <, MOST_PIECES);
    EXPECT(must_register(domain, window, 2 * MIB, LOCAL_RIGHTS) == held);
    EXPECT_OK(RAW(madvise, window + MIB, PAGE, MADV_DONTNEED));
    EXPECT(must_register(domain, window, 2 * MIB, LOCAL_RIGHTS) != held);
    EXPECT(is_fresh(pool));
    expect_noticed(replace_by_asm, pool);

    char *later = map_apart(SIZE);
    EXPECT(is_cached(later));
    expect_noticed(replace_by_asm, later);
}

/* usage: replaces_batches SLOTS_PER_BATCH ROUNDS MOST_ADDED. The holes stay empty for a while. */
CASE(replaces_batches)
{
    enum { SLOTS = 200000 };
    static char *holes[SLOTS];
    const size_t batch = number_argument(0, 0);
    uint64_t seed = 1;

    need_userfaultfd();
    need_usual_mapping_limit();
    open_pin();

    char *pool = mmap(NULL, SLOTS * PAGE, READ_WRITE, ANONYMOUS, -1, 0);
    const int before = count_mappings();
    *pool = 1;
    for (size_t round = 0; round < number_argument(1, 0); round++) {
        for (int use = 0; use < 100; use++)
            register_and_close(domain, pool + random_below(&seed, SLOTS) * PAGE, PAGE, LOCAL_RIGHTS);
        for (size_t i = 0; i < batch; i++)
            EXPECT_OK(munmap(holes[i] = pool + random_below(&seed, SLOTS) * PAGE, PAGE));
        for (size_t i = 0; i < batch; i++) {
            EXPECT(mmap(holes[i], PAGE, READ_WRITE, ANONYMOUS | MAP_FIXED, -1, 0) == holes[i]);
            *holes[i] = 2;
        }
    }
    EXPECT_THAT(count_mappings() - before, <, (int)number_argument(2, 0));
}

static void churn_batch(char **buffers, int count)
{
    for (int i = 0; i < count; i++)
        buffers[i] = map_and_register_page();
    for (int i = 0; i < count; i++)
        EXPECT_OK(munmap(buffers[i], PAGE));
}

/* The flag keeps 5,000 mappings apart, with fimrc or without. */
CASE(churns_beside_its_own_mappings)
{
    enum { BATCH = 1000, ROUNDS = 50 };
    char *buffers[BATCH];

    need_userfaultfd();
    open_pin();
    for (int i = 0; i < 2500; i++)
        EXPECT_OK(madvise(map_filled(2 * PAGE, 1), PAGE, MADV_DONTDUMP));
    for (int round = 0; round < ROUNDS; round++)
        churn_batch(buffers, BATCH);
    EXPECT_THAT(pin->counters->registrations, <, ROUNDS * BATCH * 11 / 10);
}

CASE(churns_near_the_mapping_limit)
{
    char *buffer;

    need_userfaultfd();
    need_usual_mapping_limit();
    open_pin();
    map_a_crowd(64000);

    const long before = field_of("/proc/self/io", "rchar: %ld");
    for (int round = 0; round < 8000; round++)
        churn_batch(&buffer, 1);
    EXPECT_THAT(field_of("/proc/self/io", "rchar: %ld") - before, <, 32 * (long)MIB);
}

CASE(grows_and_shrinks_a_pool_beside_a_hot_buffer)
{
    enum { SLOTS = 2000 };
    static char *slots[SLOTS];
    uint64_t seed = 1;

    need_userfaultfd();
    open_pin();

    char *hot = cached_mapping();
    for (int round = 0; round < 40; round++) {
        for (int step = 0; step < SLOTS; step++) {
            char **slot = &slots[random_below(&seed, SLOTS)];

            if (*slot)
                EXPECT_OK(munmap(*slot, 2 * PAGE));
            *slot = random_below(&seed, 8) < (round / 2 % 2 ? 1 : 7) ? map_filled(2 * PAGE, 1) : NULL;
            for (int use = 0; *slot && use < 2; use++)
                register_and_close(domain, *slot, PAGE, LOCAL_RIGHTS);
        }

        const uint64_t before = pin->counters->registrations;
        register_and_close(domain, hot, SIZE, LOCAL_RIGHTS);
        EXPECT_THAT(pin->counters->registrations, ==, before);
    }
}

/* Each round has the pool watched again, and then cuts it all over. */
CASE(keeps_cutting_watched_memory)
{
    enum { ROUNDS = 24, SLOTS = 3000 };
    const size_t size = SIZE + 2 * SLOTS * PAGE;
    char *pools[ROUNDS];

    need_userfaultfd();
    need_usual_mapping_limit();
    open_pin();

    const int before = count_mappings();
    for (int round = 0; round < ROUNDS; round++) {
        char *pool = pools[round] = map_apart(size);

        for (int use = 0; use < 300; use++)
            register_and_close(domain, pool, SIZE, LOCAL_RIGHTS);
        for (char *slot = pool + size - PAGE; slot > pool + SIZE; slot -= 2 * PAGE)
            *(char *)mmap(slot, PAGE, READ_WRITE, ANONYMOUS | MAP_FIXED, -1, 0) = 2;
    }
    EXPECT_THAT(count_mappings() - before, <, 18000);

    char *later = map_apart(SIZE);
    EXPECT(!is_cached(later));
    for (int round = 0; round < ROUNDS; round++)
        EXPECT_OK(munmap(pools[round], size));
    for (int i = 0; i < 80000; i++)
        register_and_close(domain, later, SIZE, LOCAL_RIGHTS);
    EXPECT(is_cached(later));
    expect_noticed(replace_by_asm, later);
}

/* usage: trims_between_entries ENTRIES. malloc_trim discards each free block of a heap in this way. */
CASE(trims_between_entries)
{
    enum { SLOTS = 6000, ROUNDS = 20 };
    const size_t entries = number_argument(0, 0);

    need_userfaultfd();
    open_pin();

    char *heap = map_apart(SLOTS * 2 * PAGE);
    for (size_t i = 0; i < entries; i++)
        register_and_close(domain, heap + i * (SLOTS / entries) * 2 * PAGE, PAGE, LOCAL_RIGHTS);

    const long sleeps = sleeps_of("fimrc-watcher"), mappings = count_mappings();
    for (size_t step = 0; step < (size_t)ROUNDS * SLOTS; step++)
        EXPECT_OK(RAW(madvise, heap + (step % SLOTS * 2 + 1) * PAGE, PAGE, MADV_DONTNEED));
    if (entries <= 1500)
        EXPECT_THAT(sleeps_of("fimrc-watcher") - sleeps, <, ROUNDS * SLOTS / 4);
    EXPECT_THAT(count_mappings() - mappings, <, MOST_PIECES);
    EXPECT_THAT(pin->counters->live_regions, ==, entries);
    EXPECT(is_cached(heap + SIZE));
    expect_noticed(replace_by_asm, heap + SIZE);
}

CASE(discards_in_a_pool_among_many_watched_mappings)
{
    enum { PAGES = 4096, STEPS = 20000 };
    uint64_t seed = 1;

    need_userfaultfd();
    open_pin();

    char *pool = map_apart(SIZE + PAGES * PAGE);
    EXPECT(is_cached(pool));
    for (int i = 0; i < 200; i++)
        register_and_close(domain, map_apart(PAGE), PAGE, LOCAL_RIGHTS);

    const long before = sleeps_of("fimrc-watcher");
    for (int step = 0; step < STEPS; step++)
        EXPECT_OK(madvise(pool + SIZE + random_below(&seed, PAGES) * PAGE, PAGE, MADV_DONTNEED));
    EXPECT_THAT(sleeps_of("fimrc-watcher") - before, <, STEPS / 6);
    expect_noticed(replace_by_asm, pool);
    EXPECT(is_cached(pool + 4 * MIB));
    expect_noticed(replace_by_asm, pool + 4 * MIB);
}

/* One trim leaves a gap, and the watches on a growing store then make many mappings abut. */
CASE(trims_and_then_grows)
{
    need_userfaultfd();
    open_pin();

    char *heap = map_apart(4 * SIZE), *hot = cached_mapping();
    EXPECT(is_cached(heap));
    for (int i = 0; i < 200; i++)
        register_and_close(domain, map_apart(PAGE), PAGE, LOCAL_RIGHTS);
    for (int turn = 0; turn < 8; turn++)
        EXPECT_OK(RAW(madvise, heap + 2 * SIZE, SIZE, MADV_DONTNEED));
    for (int i = 0; i < 12000; i++)
        register_and_close(domain, map_filled(PAGE, 1), PAGE, LOCAL_RIGHTS);
    EXPECT(is_cached(hot));
    expect_noticed(replace_by_asm, hot);
}

/* It goes on until a watch is refused. */
static void fill_with_watched_mappings(void)
{
    uint64_t before;

    need_usual_mapping_limit();
    do {
        before = pin->counters->registrations;
        map_and_register_page();
    } while (pin->counters->registrations == before + 1);
    EXPECT_THAT(count_mappings(), >, 8000);
}

CASE(discards_around_libc_among_many_watched_mappings)
{
    need_userfaultfd();
    open_pin();
    fill_with_watched_mappings();

    char *buffer = map_filled(SIZE, 0);
    for (int turn = 0; turn < 3; turn++) {
        EXPECT(is_fresh(buffer));
        EXPECT_OK(RAW(madvise, buffer, SIZE, MADV_DONTNEED));
    }
}

CASE(misses_among_many_watched_mappings)
{
    need_userfaultfd();
    open_pin();
    fill_with_watched_mappings();
    map_a_crowd(2000);

    const long before = field_of("/proc/self/io", "rchar: %ld");
    for (int i = 0; i < 100; i++)
        register_and_close(domain, map_filled(SIZE, 0), SIZE, LOCAL_RIGHTS);
    EXPECT_THAT(field_of("/proc/self/io", "rchar: %ld") - before, <, (long)MIB);
}

/* The flag keeps these mappings apart, with fimrc or without. */
CASE(keeps_many_mappings_apart)
{
    need_userfaultfd();
    open_pin();

    char *hot = cached_mapping();
    for (int i = 0; i < 3000; i++) {
        char *object = map_filled(2 * PAGE, 1);

        EXPECT_OK(madvise(object, PAGE, MADV_DONTDUMP));
        for (int use = 0; use < 2; use++)
            register_and_close(domain, object, PAGE, LOCAL_RIGHTS);
        EXPECT(mremap(map_filled(PAGE, 1), PAGE, PAGE, 0) != MAP_FAILED);
    }

    const uint64_t before = pin->counters->registrations;
    EXPECT(is_fresh(hot));
    EXPECT_THAT(pin->counters->registrations, ==, before);
}

/* To watch these adds no mapping, however often fimrc forgets them and is asked again. */
CASE(goes_round_many_watched_mappings)
{
    static char *buffers[500];

    need_userfaultfd();
    open_pin();
    for (int i = 0; i < 500; i++)
        buffers[i] = map_apart(64 * PAGE);
    fill_with_watched_mappings();
    for (size_t page = 0; page < 64; page++)
        for (int i = 0; i < 500; i++)
            register_and_close(domain, buffers[i] + page * PAGE, 1, LOCAL_RIGHTS);

    char *hot = map_apart(SIZE);
    for (int turn = 0; turn < 8; turn++)
        EXPECT(is_fresh(hot));
    EXPECT(is_cached(hot));
}

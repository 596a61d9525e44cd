/* Programs that allocate more than they use. */
#include "tests/programs/footprint/shared.h"

CASE(callocs_far_more_than_it_uses)
{
    start();
    const size_t before = resident();
    for (int turn = 0; turn < 2 * PARKING_TURNS; turn++) {
        char *block = calloc(64, MIB);

        EXPECT(transfer_carries(domain, block, 4 * KIB, LOCAL_RIGHTS, turn));
        EXPECT_THAT(resident(), <, before + 16 * MIB);
        free(block);
    }
}

CASE(allocates_after_blocks_of_two_sizes)
{
    const size_t size = MIB + 4 * KIB;

    start();
    for (size_t extra = 0; extra <= 64 * KIB; extra += 64 * KIB) {
        char *block = malloc(MIB + extra);

        register_and_close(domain, block, MIB, LOCAL_RIGHTS);
        free(block);
    }
    EXPECT_THAT(malloc_usable_size(calloc(1, size)), <=, size + 2 * PAGE);
}

/* Each block that it keeps could be served by the parked one, which is nearly twice its size. */
CASE(keeps_a_smaller_block_after_each_message)
{
    const size_t size = 600 * KIB;
    size_t slack = 0;

    start();
    for (int turn = 0; turn < 40; turn++) {
        cycle(MIB, 4 * KIB, LOCAL_RIGHTS);
        slack += malloc_usable_size(malloc(size)) - size;
    }
    EXPECT_THAT(slack, <=, 4 * MIB + 40 * PAGE);
}

/* usage: grows_a_sparse_block [ALIGNMENT]. A discard or an aligned start can leave it watched only in part,
 * which mremap refuses. */
CASE(grows_a_sparse_block)
{
    const size_t size = 128 * MIB;

    start();
    char *block = aligned_alloc(number_argument(0, 16), size);
    char *scratch = map_filled(MIB + PAGE, 1);
    register_and_close(domain, block + size - PAGE, 64, LOCAL_RIGHTS);
    if (argument_is(0, ""))
        EXPECT_OK(madvise(scratch, MIB + PAGE, MADV_DONTNEED));

    const size_t before = resident();
    EXPECT(realloc(block, size + 16 * MIB));
    EXPECT_THAT(resident(), <, before + 16 * MIB);
}

/* Either way glibc gives a freed block's pages back at once. */
static void choose_where_large_blocks_lie(void)
{
    mallopt(M_MMAP_THRESHOLD, argument_is(0, "in_the_heap") ? 32 * MIB : 128 * KIB);
    mallopt(M_TOP_PAD, 0);
}

/* Each block that it keeps and barely uses could be the parked one, all of whose pages are resident. */
CASE(keeps_a_sparse_block_after_each_message)
{
    choose_where_large_blocks_lie();
    start();

    const size_t before = resident();
    for (int step = 0; step < 8; step++) {
        cycle(3 * MIB, 3 * MIB, LOCAL_RIGHTS);
        EXPECT(malloc(3 * MIB));
    }
    malloc_trim(0);
    EXPECT_THAT(resident(), <, before + 2 * MIB);
}

/* The same where both kinds of block come from one call of malloc, so that nothing tells them apart. */
CASE(keeps_some_blocks_of_one_loop_sparse)
{
    static volatile int turns = 60 * (PARKING_TURNS + 1), period = PARKING_TURNS + 1;

    choose_where_large_blocks_lie();
    start();

    const size_t before = resident();
    for (int turn = 0; turn < turns; turn++) {
        char *volatile block = malloc(MIB);

        if (turn % period == PARKING_TURNS)
            continue; /* NOLINT(clang-analyzer-unix.Malloc) */
        register_and_close(domain, block, MIB, LOCAL_RIGHTS);
        free(block);
    }
    EXPECT_THAT(resident(), <, before + 12 * MIB);
}

enum { WINDOW = 12, WIDE_WINDOW = 48 };

static size_t message_size = 256 * KIB;

static void *(*volatile allocate)(size_t, size_t) = calloc;

static void *unzeroed(size_t count, size_t size)
{
    void *volatile block = malloc(count * size);

    return block;
}

/* All of a round's blocks are in flight together. They are kept untouched in the last one, if that is asked.
 */
static void send_rounds(int rounds, int width, bool keep_last)
{
    char *blocks[WIDE_WINDOW];

    for (volatile int round = 0; round < rounds; round++) {
        for (int i = 0; i < width; i++)
            blocks[i] = allocate(1, message_size);
        if (keep_last && round == rounds - 1)
            return;
        for (int i = 0; i < width; i++)
            register_and_close(domain, blocks[i], message_size, LOCAL_RIGHTS);
        for (int i = 0; i < width; i++)
            free(blocks[i]);
    }
}

CASE(callocs_its_messages_and_its_tables_in_one_place)
{
    mallopt(M_MMAP_THRESHOLD, 128 * KIB);
    start();
    register_and_close(domain, map_filled(PAGE, 1), PAGE, LOCAL_RIGHTS);

    const size_t before = resident();
    send_rounds(2 * PARKING_TURNS, WINDOW, true);
    malloc_trim(0);
    EXPECT_THAT(resident(), <, before + 2 * MIB);
}

/* A second place sends once, with new blocks while one is parked. That must not open them to a third. */
CASE(sends_from_two_places_and_allocates_in_a_third)
{
    static void *volatile tables[WINDOW];

    mallopt(M_MMAP_THRESHOLD, 128 * KIB);
    allocate = unzeroed;
    start();
    register_and_close(domain, map_filled(PAGE, 1), PAGE, LOCAL_RIGHTS);

    const size_t before = resident();
    send_rounds(2 * PARKING_TURNS, 1, false);
    allocate = calloc;
    send_rounds(1, 6, false);
    allocate = unzeroed;
    send_rounds(2, WINDOW, false);
    for (int i = 0; i < WINDOW; i++)
        tables[i] = malloc(256 * KIB);
    malloc_trim(0);
    EXPECT(tables[0]);
    EXPECT_THAT(resident(), <, before + 2 * MIB);
}

static void *grown(size_t count, size_t size)
{
    return realloc(malloc(count * size - 64), count * size);
}

/* usage: keeps_tables_after_a_window_of_heap_blocks from_two_places|grown. Either lets others have them. */
CASE(keeps_tables_after_a_window_of_heap_blocks)
{
    static void *volatile tables[WIDE_WINDOW];
    void *(*const first_place)(size_t, size_t) = argument_is(0, "grown") ? grown : unzeroed;

    mallopt(M_MMAP_THRESHOLD, 2 * MIB);
    message_size = MIB;
    start();
    register_and_close(domain, map_filled(PAGE, 1), PAGE, LOCAL_RIGHTS);

    const size_t before = resident();
    allocate = first_place;
    send_rounds(2 * PARKING_TURNS, 1, false);
    if (first_place != grown) {
        allocate = calloc;
        send_rounds(1, 6, false);
        allocate = first_place;
    }
    send_rounds(2, WIDE_WINDOW, false);
    for (int i = 0; i < WIDE_WINDOW; i++)
        tables[i] = malloc(message_size);
    malloc_trim(0);
    EXPECT(tables[0]);
    EXPECT_THAT(resident(), <, before + 8 * MIB);
}

/* The result would come to lie above the parked blocks, and the heap could then never give them back. */
CASE(keeps_a_result_after_a_window_of_heap_blocks)
{
    static void *volatile result;

    mallopt(M_MMAP_THRESHOLD, MIB);
    allocate = unzeroed;
    message_size = 768 * KIB;
    start();
    register_and_close(domain, map_filled(PAGE, 1), PAGE, LOCAL_RIGHTS);

    const size_t before = resident();
    send_rounds(2 * PARKING_TURNS, WIDE_WINDOW, false);
    result = malloc(60 * KIB);
    EXPECT(result);
    EXPECT_SOON(resident() < before + 8 * MIB);
}

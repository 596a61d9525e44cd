/* Widening, admission and eviction, judged by the pin provider's books. */
#include "tests/programs/support/support.h"

#include <malloc.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { CHUNK = 6000, CHUNKS = 1000, SLICE = 4096, SLICES = 200, SPACING = 5 * SLICE, LIMIT = 100 };

static struct fid_domain *domain;

static void start(void)
{
    domain = open_link("pin").domain;
}

static uint64_t rights_argument(int index)
{
    return !strcmp(argument(index, "local"), "local") ? LOCAL_RIGHTS : REMOTE_RIGHTS;
}

/* Uses a range and returns the real registration that served it. */
static struct pin_region_info use(char *start, size_t length, uint64_t access)
{
    struct fid_mr *region = must_register(domain, start, length, access);
    struct pin_region_info real = real_region(region);

    EXPECT(pin_matches(region, start, length));
    must_close(region);
    return real;
}

static char *filled_block(size_t size)
{
    return memset(malloc(size), 'A', size);
}

/* Slices that do not touch, in a scrambled order. */
static void use_slices(char *block, uint64_t access, bool exact)
{
    for (size_t i = 0; i < SLICES; i++) {
        char *slice = block + i * 37 % SLICES * SPACING;
        struct pin_region_info real = use(slice, SLICE, access);

        EXPECT(real.start >= block && real.start + real.length <= block + malloc_usable_size(block));
        EXPECT(!exact || (real.start == slice && real.length == SLICE));
    }
}

CASE(widens)
{
    start();
    use_slices(filled_block(SLICES * SPACING), rights_argument(0), false);
    EXPECT_THAT(pin->counters->registrations, <=, SLICES / 5);
}

CASE(widens_an_early_block)
{
    char *block = filled_block(SLICES * SPACING);

    start();
    use_slices(block, LOCAL_RIGHTS, false);
    EXPECT_THAT(pin->counters->registrations, <=, SLICES / 5);
}

CASE(stays_exact)
{
    start();
    use_slices(filled_block(SLICES * SPACING), rights_argument(0), true);
    EXPECT_THAT(pin->counters->registrations, ==, SLICES);
}

CASE(falls_back_to_what_was_asked)
{
    start();
    pin->settings->max_length = SLICE;
    use_slices(filled_block(SLICES * SPACING), LOCAL_RIGHTS, true);
    EXPECT_THAT(pin->counters->calls, >, SLICES); /* a wider one was tried */
}

/* glibc refuses a block beyond what the kernel will promise, so this takes the largest that it can get. */
CASE(leaves_a_sparse_block_sparse)
{
    size_t size = 64 * KIB * MIB;
    char *block;

    start();
    while (!(block = malloc(size)))
        size /= 2;
    if (size < KIB * MIB)
        skip_program("malloc refuses even 1 GiB here");
    long before = process_status("VmRSS");
    for (size_t i = 0; i < 32; i++)
        use(memset(block + i * (size / 32), 'A', SLICE), SLICE, LOCAL_RIGHTS);
    EXPECT_THAT(process_status("VmRSS") - before, <=, 32 * 4 * KIB); /* KiB: two huge pages a slice */
    EXPECT_THAT(pin->counters->total_bytes, <=, 32 * (4 * MIB));
}

/* usage: straddles RIGHTS. The second pass crosses every border between the chunks of the first. */
CASE(straddles)
{
    size_t asked = (size_t)CHUNK * CHUNKS;

    start();
    char *chunks = filled_block(asked);
    for (size_t i = 0; i < CHUNKS; i++)
        use(chunks + i * CHUNK, CHUNK, rights_argument(0));
    for (size_t i = 0; i < CHUNKS - 1; i++)
        use(chunks + i * CHUNK + CHUNK / 2, CHUNK, rights_argument(0));
    EXPECT_THAT(pin->counters->registrations, <=, CHUNKS / 20);
    EXPECT_THAT(pin->counters->peak_pinned_bytes, <=, asked + getpagesize());
    EXPECT_THAT(pin->counters->total_bytes, <, 2 * asked);
}

CASE(drops_a_widened_region_with_any_part)
{
    start();
    char *block = filled_block(SLICES * SPACING);
    char *page = (char *)((uintptr_t)(block + 20 * SPACING) & -(uintptr_t)getpagesize());

    use_slices(block, LOCAL_RIGHTS, false);
    EXPECT_OK(madvise(page, 1, MADV_DONTNEED));
    EXPECT(wait_for_unpin(page, 1));
    EXPECT(transfer_carries(domain, page, 1, LOCAL_RIGHTS, 'B'));
}

/* Returns how many of `count` buffers, none touching another, needed a real registration. */
static uint64_t visit(char *buffers, size_t count)
{
    uint64_t before = pin->counters->registrations;

    for (size_t i = 0; i < count; i++)
        register_and_close(domain, buffers + i * 2 * SLICE, 64, LOCAL_RIGHTS);
    return pin->counters->registrations - before;
}

static char *map_buffers(size_t count)
{
    return map_filled(count * 2 * SLICE, 'A');
}

/* This and the next two expect FIMRC_MAX_REGIONS to be LIMIT. */
CASE(keeps_the_hot_set_through_a_scan)
{
    char *hot = map_buffers(LIMIT / 2);

    start();
    EXPECT_THAT(visit(hot, LIMIT / 2), ==, LIMIT / 2);
    for (int pass = 0; pass < 5; pass++)
        EXPECT_THAT(visit(hot, LIMIT / 2), ==, 0);
    visit(map_buffers(20 * LIMIT), 20 * LIMIT);
    EXPECT_THAT(visit(hot, LIMIT / 2), <=, LIMIT / 20);
    EXPECT_SOON(pin->counters->live_regions <= LIMIT);
}

CASE(hits_on_a_cycle_beyond_the_limit)
{
    enum { CYCLE = LIMIT + LIMIT / 10, PASSES = 20 };
    char *buffers = map_buffers(CYCLE);
    uint64_t misses = 0;

    start();
    visit(buffers, CYCLE);
    for (int pass = 0; pass < PASSES; pass++)
        misses += visit(buffers, CYCLE);
    EXPECT_THAT(misses, <, PASSES * CYCLE / 2);
    EXPECT_SOON(pin->counters->live_regions <= LIMIT);
}

CASE(follows_a_hot_set_that_moves)
{
    start();
    for (int phase = 0; phase < 3; phase++) {
        char *hot = map_buffers(LIMIT * 8 / 10);

        for (int pass = 0; pass < 30; pass++)
            visit(hot, LIMIT * 8 / 10);
        EXPECT_THAT(visit(hot, LIMIT * 8 / 10), <=, LIMIT / 10);
    }
}

CASE(backs_off_and_recovers)
{
    enum { DOOMED = 4000 };
    char *doomed = map_buffers(DOOMED), *kept = map_buffers(10);

    start();
    for (size_t i = 0; i < DOOMED; i++) {
        visit(doomed + i * 2 * SLICE, 1);
        EXPECT_OK(madvise((void *)((uintptr_t)(doomed + i * 2 * SLICE) & -(uintptr_t)getpagesize()), 1,
                          MADV_DONTNEED));
    }
    for (int pass = 0; pass < 50; pass++)
        visit(kept, 10);
    EXPECT_THAT(visit(kept, 10), ==, 0);
    char *fresh = map_buffers(10);
    for (int pass = 0; pass < 3; pass++)
        visit(fresh, 10);
    EXPECT_THAT(visit(fresh, 10), ==, 0);
}

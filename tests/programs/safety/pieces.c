/* What is mapped beside a watched mapping does not merge with it. */
#include "tests/programs/safety/safety.h"

#include <linux/mman.h>
#include <malloc.h>
#include <stdio.h>
#include <sys/resource.h>

enum { PIECES = 70000 };

static void *grow(void *unused)
{
    static char *piece;
    const int before = count_mappings();

    for (int i = 0; i < PIECES; i++) {
        piece = argument_is(0, "arena") ? memset(malloc(PAGE), 1, PAGE) : map_filled(PAGE, 1);
        for (int use = 0; use < 2; use++)
            register_and_close(domain, piece, 1, LOCAL_RIGHTS);
    }
    EXPECT_THAT(count_mappings() - before, <, argument_is(0, "arena") ? 50 : PIECES / 5);
    return NULL;
}

CASE(grows_a_page_at_a_time)
{
    need_userfaultfd();
    need_usual_mapping_limit();
    open_pin();
    join_thread(spawn_thread(grow, NULL));
}

/* usage: protects_each_new_buffer read|none */
CASE(protects_each_new_buffer)
{
    need_userfaultfd();
    open_pin();
    for (int i = 0; i < PIECES; i++)
        EXPECT_OK(mprotect(map_and_register_page(), PAGE, argument_is(0, "read") ? PROT_READ : PROT_NONE));
}

/* usage: shares_the_limit_with_a_crowd CROWD_BEFORE BUFFERS CROWD_AFTER */
CASE(shares_the_limit_with_a_crowd)
{
    need_userfaultfd();
    open_pin();
    if (number_argument(0, 0))
        map_a_crowd(number_argument(0, 0));
    for (size_t i = 0; i < number_argument(1, 0); i++)
        map_and_register_page();
    if (number_argument(2, 0))
        map_a_crowd(number_argument(2, 0));
}

/* usage: registers_each_new_buffer heap|mappings. Each buffer is kept, and used a second time at once. */
CASE(registers_each_new_buffer)
{
    enum { BUFFERS = 6000, BLOCK = 100 << 10 };
    const bool in_heap = argument_is(0, "heap");

    need_userfaultfd();
    open_pin();

    const int before = count_mappings();
    for (int i = 0; i < BUFFERS; i++) {
        char *buffer = in_heap ? malloc(BLOCK) : map_filled(PAGE, 1);

        buffer += in_heap ? BLOCK - PAGE : 0;
        for (int use = 0; use < 2; use++)
            register_and_close(domain, buffer, PAGE, LOCAL_RIGHTS);
    }
    EXPECT_THAT(pin->counters->registrations, ==, BUFFERS);
    if (in_heap)
        EXPECT_THAT(count_mappings() - before, <, BUFFERS / 10);
}

/* usage: fills_a_growing_heap ROUNDS. Its blocks keep reaching its last page, and each round trims it. */
CASE(fills_a_growing_heap)
{
    enum { BLOCKS = 1500, BLOCK = 16 << 10 };
    static char *blocks[BLOCKS];

    need_userfaultfd();
    open_pin();
    cached_mapping();

    const long before = field_of("/proc/self/io", "rchar: %ld");
    for (size_t round = 0; round < number_argument(0, 1); round++) {
        for (int i = 0; i < BLOCKS; i++) {
            blocks[i] = malloc(BLOCK);
            for (int use = 0; use < 2; use++)
                register_and_close(domain, blocks[i], BLOCK, LOCAL_RIGHTS);
        }
        EXPECT_THAT(pin->counters->live_regions, >, BLOCKS / 2);
        for (int i = 0; i < BLOCKS; i++)
            free(blocks[i]);
        malloc_trim(0);
    }
    EXPECT_THAT(field_of("/proc/self/io", "rchar: %ld") - before, <, (long)MIB);
}

/* The heap may have grown again by the time that the watcher hears of a trim. */
CASE(trims_and_regrows_its_heap)
{
    enum { BLOCKS = 3000, BLOCK = 16 << 10 };
    static char *blocks[BLOCKS];

    need_userfaultfd();
    open_pin();
    cached_mapping();
    mallopt(M_MMAP_THRESHOLD, 32 * MIB);
    for (int i = 0; i < BLOCKS; i++)
        register_and_close(domain, blocks[i] = malloc(BLOCK), BLOCK, LOCAL_RIGHTS);

    const long before = field_of("/proc/self/io", "rchar: %ld");
    for (int i = 0; i < BLOCKS; i++) {
        char *top = malloc(MIB);

        register_and_close(domain, top + MIB - PAGE, PAGE, LOCAL_RIGHTS);
        free(top);
        malloc_trim(0);
        top = malloc(2 * MIB);
        register_and_close(domain, map_filled(PAGE, 1), PAGE, LOCAL_RIGHTS);
        register_and_close(domain, blocks[i * 997 % BLOCKS], PAGE, LOCAL_RIGHTS | FI_REMOTE_READ);
        free(top);
    }
    EXPECT_THAT(field_of("/proc/self/io", "rchar: %ld") - before, <, 8 * (long)MIB);
}

/* usage: shares_part_of_its_heap block|top */
CASE(shares_part_of_its_heap)
{
    const int flags = MAP_SHARED | MAP_ANONYMOUS | MAP_FIXED;

    need_userfaultfd();
    open_pin();
    cached_mapping();
    mallopt(M_MMAP_THRESHOLD, 32 * MIB);

    char *part = (char *)aligned_alloc(PAGE, 4 * MIB);
    part += 2 * MIB;
    EXPECT(is_cached(part));
    if (argument_is(0, "top")) {
        sbrk(-(uintptr_t)sbrk(0) % PAGE);
        part = sbrk(SIZE);
    }
    EXPECT(mmap(part, SIZE, READ_WRITE, flags, -1, 0) == part);
    EXPECT(!is_cached(part));
}

/* The block ends in the heap's last page. */
CASE(sends_from_the_top_of_the_heap)
{
    need_userfaultfd();
    open_pin();
    mallopt(M_MMAP_THRESHOLD, 32 * MIB);
    EXPECT(is_cached(malloc(MIB)));

    char *block, *last;
    do {
        block = malloc(MIB);
        malloc_trim(0);
        last = (char *)sbrk(0) - PAGE;
    } while (block + MIB <= last);
    EXPECT(is_cached(last - 2 * SIZE));
    for (int turn = 1; turn < 4; turn++) {
        const uint64_t before = pin->counters->registrations;

        for (int use = 0; use < 2; use++)
            register_and_close(domain, last - PAGE, PAGE + 1, LOCAL_RIGHTS);
        EXPECT_THAT(pin->counters->registrations - before, ==, 1);

        char copy[PAGE];
        memcpy(copy, last, PAGE);
        EXPECT_OK(RAW(madvise, last, PAGE, MADV_DONTNEED));
        memcpy(last, copy, PAGE);
    }
}

/* With no descriptor to be had, a miss is cached only if the kernel need not be asked about its mapping. */
CASE(misses_all_over_a_heap_that_grew_in_pieces)
{
    enum { BLOCKS = 150, BLOCK = 300 << 10 };
    static char *blocks[BLOCKS];

    need_userfaultfd();
    open_pin();
    mallopt(M_MMAP_THRESHOLD, 32 * MIB);
    for (int i = 0; i < BLOCKS; i++) {
        blocks[i] = memset(malloc(BLOCK), 1, BLOCK);
        register_and_close(domain, blocks[i], PAGE, LOCAL_RIGHTS);
    }
    EXPECT_OK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){3, 3}));
    for (int i = 0; i < BLOCKS; i++)
        register_and_close(domain, blocks[i] + 2 * PAGE, PAGE, LOCAL_RIGHTS);
    EXPECT_THAT(pin->counters->live_regions, ==, 2 * BLOCKS);
}

/* usage: sends_from_many_segments shared|private */
CASE(sends_from_many_segments)
{
    enum { SEGMENTS = 500, STEP = 211 };
    static char *segments[SEGMENTS];
    const int sharing = argument_is(0, "shared") ? MAP_SHARED : MAP_PRIVATE;

    need_userfaultfd();
    open_pin();
    for (int i = 0; i < SEGMENTS; i++) {
        segments[i] = map_apart(4 * PAGE);
        EXPECT(mmap(segments[i], 4 * PAGE, READ_WRITE, sharing | MAP_ANONYMOUS | MAP_FIXED, -1, 0) ==
               segments[i]);
    }
    for (int i = 0; i < SEGMENTS; i++)
        register_and_close(domain, segments[i * STEP % SEGMENTS], PAGE, LOCAL_RIGHTS);

    const long before = field_of("/proc/self/io", "rchar: %ld");
    for (int i = 0; i < SEGMENTS; i++)
        register_and_close(domain, segments[i] + 2 * PAGE, PAGE, LOCAL_RIGHTS);
    EXPECT_THAT(field_of("/proc/self/io", "rchar: %ld") - before, <, (long)MIB);
}

/* Each buffer changes between shared and private at random, and only a private one may be cached. */
CASE(changes_the_kinds_of_many_mappings)
{
    enum { BUFFERS = 300 };
    static bool is_shared[BUFFERS];
    char *pool = map_apart(BUFFERS * SIZE);
    unsigned seed = 1;

    need_userfaultfd();
    open_pin();
    for (int step = 0; step < 1500; step++) {
        const int first = rand_r(&seed) % (BUFFERS - 3), count = 1 + rand_r(&seed) % 3;
        const bool shared = rand_r(&seed) % 2;
        const int flags = (shared ? MAP_SHARED : MAP_PRIVATE) | MAP_ANONYMOUS | MAP_FIXED;

        EXPECT(mmap(pool + first * SIZE, count * SIZE, READ_WRITE, flags, -1, 0) != MAP_FAILED);
        memset(is_shared + first, shared, count);

        const int tried = rand_r(&seed) % BUFFERS;
        EXPECT_THAT(is_cached(pool + tried * SIZE), ==, !is_shared[tried]);
    }
}

/* Two pieces of SIZE bytes, holding 1 and 2, that would be one mapping without fimrc. */
static char *two_pieces(void)
{
    char *start = (char *)mmap(NULL, 4 * SIZE, PROT_NONE, ANONYMOUS, -1, 0) + PAGE;

    EXPECT_OK(mprotect(start, SIZE, READ_WRITE));
    register_and_close(domain, memset(start, 1, SIZE), PAGE, LOCAL_RIGHTS);
    EXPECT_OK(mprotect(start + SIZE, SIZE, READ_WRITE));
    memset(start + SIZE, 2, SIZE);
    return start;
}

static void expect_both_pieces(const char *moved)
{
    EXPECT(moved != MAP_FAILED && all_bytes_are(moved, SIZE, 1) && all_bytes_are(moved + SIZE, PAGE, 2));
}

CASE(remaps_two_pieces)
{
    need_userfaultfd();
    open_pin();
    char *target = map_filled(MIB, 0), *shrunk = two_pieces();
    expect_both_pieces(mremap(shrunk, 2 * SIZE, SIZE + PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, target));
    EXPECT(msync(shrunk + 2 * SIZE - PAGE, PAGE, MS_ASYNC) == -1);
    expect_both_pieces(mremap(two_pieces(), 2 * SIZE, 2 * SIZE, MREMAP_MAYMOVE | MREMAP_DONTUNMAP, NULL));

    char *read_only = two_pieces();
    EXPECT_OK(mprotect(read_only, 2 * SIZE, PROT_READ));
    expect_both_pieces(mremap(read_only, 2 * SIZE, MIB, MREMAP_MAYMOVE));
}

CASE(remaps_two_pieces_without_proc)
{
    need_userfaultfd();
    open_pin();
    char *pieces = two_pieces(), *holed = two_pieces();
    if (chroot("/usr/include") != 0)
        skip_program("this process may not change its root (%s)", strerror(errno));
    expect_both_pieces(mremap(pieces, 2 * SIZE, MIB, MREMAP_MAYMOVE));
    EXPECT_OK(munmap(holed + SIZE, PAGE));
    EXPECT(mremap(holed, 2 * SIZE, MIB, MREMAP_MAYMOVE) == MAP_FAILED && errno == EFAULT);
    EXPECT(all_bytes_are(holed, SIZE, 1));
}

/*
 * The calls fail, but name fimrc's own pages among others, which must stay watched for the watcher to be
 * stopped.
 */
CASE(fails_to_remap_every_page)
{
    need_userfaultfd();
    open_pin();
    cached_mapping();

    FILE *list = fopen("/proc/self/maps", "r");
    char line[512], rights[5];
    for (unsigned long start, end; fgets(line, sizeof line, list);)
        if (sscanf(line, "%lx-%lx %4s", &start, &end, rights) == 3 && end - start == PAGE &&
            !strcmp(rights, "rw-p"))
            EXPECT(mremap((void *)start, PAGE, 0, 0) == MAP_FAILED);
    fclose(list);
    EXPECT(syscall(SYS_userfaultfd, 1) >= 0);
}

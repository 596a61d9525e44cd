/* What the hooks cost memory that is never registered, and what the table itself weighs. */
#include "tests/bench/worker.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { BLOCKS = 1024, REGIONS = 10000, REGION_SIZE = 4096 };

static void *blocks[BLOCKS];
static size_t size;
static char *gap;

static double malloc_and_free(size_t count)
{
    return TIMED(count, free(malloc(size)));
}

static double malloc_in_batches(size_t count)
{
    EXPECT(count % BLOCKS == 0);
    return TIMED(count / BLOCKS, {
        for (size_t i = 0; i < BLOCKS; i++)
            blocks[i] = malloc(size);
        for (size_t i = 0; i < BLOCKS; i++)
            free(blocks[i]);
    });
}

static char *map_in_gap(void)
{
    EXPECT(mmap(gap, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == gap);
    return gap;
}

static double map_and_unmap(size_t count)
{
    return TIMED(count, munmap(map_in_gap(), size));
}

static double map_touch_and_unmap(size_t count)
{
    return TIMED(count, munmap(memset(map_in_gap(), 1, 1), size));
}

/* Between two inaccessible pages, or the cost would depend on which neighbours the mapping merges with. */
static void open_gap(void)
{
    gap = reserve(size + 2 * page_size());
    EXPECT_OK(mprotect(gap, size + 2 * page_size(), PROT_NONE));
    gap += page_size();
    EXPECT_OK(munmap(gap, size));
}

/* alloc malloc|batch|mmap|touch SIZE, in a process that opens no fabric */
CASE(alloc)
{
    const char *mode = argument(0, "malloc");

    size = number_argument(1, 64);
    open_gap();
    serve(!strcmp(mode, "malloc")  ? malloc_and_free
          : !strcmp(mode, "batch") ? malloc_in_batches
          : !strcmp(mode, "mmap")  ? map_and_unmap
                                   : map_touch_and_unmap);
}

static void cache_a_region_elsewhere(void)
{
    register_and_close(open_link("pin").domain, map_filled(REGION_SIZE, 1), REGION_SIZE, LOCAL_RIGHTS);
}

static double append_bytes(size_t count)
{
    char *array = NULL;
    const double ns = TIMED(count, (array = realloc(array, turn + 1))[turn] = 1);

    free(array);
    return ns;
}

/* Grows an array a byte at a time, in a process that has a cached region elsewhere. */
CASE(append)
{
    cache_a_region_elsewhere();
    serve(append_bytes);
}

static double replace_blocks(size_t count)
{
    return TIMED(count, {
        free(blocks[turn % BLOCKS]);
        blocks[turn % BLOCKS] = malloc(size);
    });
}

static void *stay_idle(void *unused)
{
    pause();
    return NULL;
}

static size_t count_sharing_a_page(char *const *regions)
{
    size_t count = 0;

    for (size_t i = 0; i < BLOCKS; i++) {
        const uintptr_t neighbour = (uintptr_t)regions[i * (REGIONS / BLOCKS)] + REGION_SIZE - 1;
        count += neighbour / page_size() == (uintptr_t)blocks[i] / page_size();
    }
    return count;
}

/* beside mapped|heap SIZE: on the heap, each block that is replaced lies between two registered ones */
CASE(beside)
{
    static char *regions[REGIONS];
    static void *spacers[REGIONS];
    const bool on_heap = !strcmp(argument(0, "heap"), "heap");
    struct fid_domain *domain = open_link("tcp").domain;
    char *mapped = reserve(REGIONS * stride_for(REGION_SIZE));
    pthread_t idler;

    size = number_argument(1, 64);
    EXPECT_OK(
        pthread_create(&idler, NULL, stay_idle, NULL)); /* glibc is faster until a second thread exists */
    for (size_t i = 0; i < REGIONS; i++) {
        regions[i] = on_heap ? malloc(REGION_SIZE) : mapped + i * stride_for(REGION_SIZE);
        spacers[i] = malloc(size);
    }
    for (size_t i = 0; i < BLOCKS; i++)
        blocks[i] = spacers[i * (REGIONS / BLOCKS)];
    for (size_t i = 0; i < REGIONS; i++)
        register_and_close(domain, regions[i], REGION_SIZE, LOCAL_RIGHTS);
    const size_t sharing = count_sharing_a_page(regions);
    serve(replace_blocks);
    for (size_t i = 0; i < REGIONS; i++)
        register_and_close(domain, regions[i], REGION_SIZE, LOCAL_RIGHTS);
    fact("sharing_a_page", (double)sharing / BLOCKS);
}

/* between_small_regions SIZE: the blocks that are replaced alternate with registered ones of their size */
CASE(between_small_regions)
{
    static char *regions[REGIONS];
    struct fid_domain *domain = open_link("tcp").domain;

    size = number_argument(0, 64);
    for (size_t i = 0; i < REGIONS; i++) {
        regions[i] = malloc(size);
        blocks[i % BLOCKS] = malloc(size);
    }
    for (size_t i = 0; i < REGIONS; i++)
        register_and_close(domain, regions[i], size, LOCAL_RIGHTS);
    serve(replace_blocks);
}

static struct fid_domain *weighed_domain;
static bool holding;

static double weigh(size_t count)
{
    char *buffers = reserve(count * stride_for(REGION_SIZE));
    const long before = process_status("RssAnon");

    for (size_t i = 0; i < count; i++) {
        struct fid_mr *region =
            must_register(weighed_domain, buffers + i * stride_for(REGION_SIZE), REGION_SIZE, LOCAL_RIGHTS);
        if (!holding)
            must_close(region);
    }
    return (double)(process_status("RssAnon") - before) * KIB;
}

/* weight close|hold: resident bytes for each region. Holding them with no cache gives the provider's part. */
CASE(weight)
{
    weighed_domain = open_link("tcp").domain;
    holding = !strcmp(argument(0, "close"), "hold");
    serve(weigh);
}

static double malloc_small_blocks(size_t count)
{
    return TIMED(count / 64, {
        for (size_t i = 0; i < 64; i++)
            blocks[i] = malloc(size + 8 * i);
        for (size_t i = 0; i < 64; i++)
            free(blocks[i]);
    });
}

/* The heap reuses a freed block for small ones, while the program keeps its region open. */
CASE(under_a_held_region)
{
    struct fid_domain *domain = open_link("pin").domain;

    free(malloc(2 * MIB)); /* This raises glibc's threshold for mapping a block. */
    char *block = memset(malloc(MIB), 1, MIB);
    must_register(domain, block, MIB, LOCAL_RIGHTS);
    free(block);
    size = 32;
    serve(malloc_small_blocks);
}

static struct fid_domain *message_domain;

static double send_and_allocate(size_t count)
{
    for (size_t length = 64; length <= 16 * KIB; length *= 256) {
        for (int turn = 0; turn < 4; turn++) {
            char *block = malloc(length);

            register_and_close(message_domain, block, length, LOCAL_RIGHTS);
            free(block);
        }
    }
    return malloc_small_blocks(count);
}

/* Its blocks are larger than one that is parked, and smaller than another. */
CASE(between_parked_sizes)
{
    message_domain = open_link("pin").domain;
    size = 96;
    serve(send_and_allocate);
}

/* elsewhere SIZE: with a cached region that has nothing to do with these blocks */
CASE(elsewhere)
{
    cache_a_region_elsewhere();
    size = number_argument(0, 64);
    serve(malloc_and_free);
}

/* among_regions SIZE: the blocks lie in a heap that has cached regions on both sides of them */
CASE(among_regions)
{
    struct fid_domain *domain = open_link("tcp").domain;
    void *room = NULL;

    size = number_argument(0, 64);
    for (size_t i = 0; i < REGIONS; i++) {
        if (i == REGIONS / 2)
            room = malloc(size);
        register_and_close(domain, malloc(REGION_SIZE), REGION_SIZE, LOCAL_RIGHTS);
    }
    free(room);
    serve(malloc_and_free);
}

/* under_a_dead_region SIZE: only the program may close the region that the first block had */
CASE(under_a_dead_region)
{
    struct fid_domain *domain = open_link_with(hints_with("pin", "domain")).domain;

    size = number_argument(0, 64);
    char *block = memset(malloc(size), 1, size);
    register_and_close(domain, block, size, LOCAL_RIGHTS);
    free(block);
    serve(malloc_and_free);
}

static double malloc_grow_and_free(size_t count)
{
    return TIMED(count, free(realloc(malloc(size), size + 4 * KIB)));
}

/* grown SIZE: with a cached region that has nothing to do with these blocks */
CASE(grown)
{
    cache_a_region_elsewhere();
    size = number_argument(0, 64);
    serve(malloc_grow_and_free);
}

/* beside_an_unparked_block SIZE: the program keeps a block that was parked, and has room to spare */
CASE(beside_an_unparked_block)
{
    struct fid_domain *domain = open_link("pin").domain;

    for (int turn = 0; turn < 4; turn++) {
        char *block = memset(malloc(MIB), 1, MIB);

        register_and_close(domain, block, MIB, LOCAL_RIGHTS);
        free(block);
    }
    blocks[0] = malloc(MIB - 64 * KIB);
    size = number_argument(0, 64);
    serve(malloc_and_free);
}

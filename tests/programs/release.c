/* Promises 2 and 3 for the everyday ways of giving memory back. usage: release CASE SIZE */
#include "tests/programs/support/support.h"

#include <malloc.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

static struct fid_domain *domain;
static size_t size;

/* glibc's thresholds are fixed, so that a large block always has a mapping of its own. */
static void start(void)
{
    mallopt(M_MMAP_THRESHOLD, 128 * KIB);
    domain = open_link("pin").domain;
    size = number_argument(0, 256 * KIB);
    register_and_close(domain, map_filled(KIB, 0), KIB, FI_SEND); /* fimrc maps what it needs now */
}

static char *cached(char *buffer)
{
    uint64_t before = pin->counters->registrations;

    EXPECT(transfer_carries(domain, buffer, size, LOCAL_RIGHTS, 'A'));
    EXPECT(transfer_carries(domain, buffer, size, LOCAL_RIGHTS, 'A'));
    EXPECT_THAT(pin->counters->registrations, ==, before + 1);
    return buffer;
}

/* The transfer comes first, with no pause that could hide a late invalidation. */
static void expect_new_bytes_and_no_old_pin(char *buffer)
{
    uint64_t before = pin->counters->registrations;

    EXPECT(transfer_carries(domain, buffer, size, LOCAL_RIGHTS, 'B'));
    EXPECT_THAT(pin->counters->registrations, ==, before + 1);
    EXPECT_SOON(pin->overlapping(buffer, size) <= 1);
}

static char *map_at(char *address)
{
    EXPECT(mmap(address, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1,
                0) == address);
    return address;
}

/* Allocates until a block lies over the address, which was freed a moment ago. */
static char *allocate_over(uintptr_t address)
{
    for (int tries = 0; tries < 1000; tries++) {
        char *block = malloc(size);
        if ((uintptr_t)block < address + size && address < (uintptr_t)block + size)
            return block;
    }
    FAIL("malloc never returned to the freed address");
}

static void release_block(void (*release)(char *))
{
    start();
    char *block = cached(malloc(size));
    uintptr_t address = (uintptr_t)block;

    release(block);
    expect_new_bytes_and_no_old_pin(allocate_over(address));
    release(block = cached(malloc(size)));
    EXPECT(wait_for_unpin(block, size));
}

static void by_free(char *block)
{
    free(block);
}

static void by_shrinking(char *block)
{
    EXPECT(all_bytes_are(block = realloc(block, 16), 16, 'A'));
    free(block);
}

static void by_growing(char *block)
{
    EXPECT(all_bytes_are(block = realloc(block, 64 * size), size, 'A'));
    free(block);
}

CASE(free)
{
    release_block(by_free);
}

CASE(realloc_smaller)
{
    release_block(by_shrinking);
}

CASE(realloc_larger)
{
    release_block(by_growing);
}

CASE(realloc_in_place)
{
    start();
    char *block = cached(malloc(size)), *before = block;

    EXPECT((block = realloc(block, 16)) == before);
    EXPECT(wait_for_unpin(block, size));
    EXPECT(transfer_carries(domain, realloc(block, size), size, LOCAL_RIGHTS, 'B'));
}

/* `release` takes the pages away, and `refill` says whether the address then needs a new mapping. */
static void release_mapping(void (*release)(char *), bool refill)
{
    start();
    char *buffer = cached(map_filled(size, 0));

    release(buffer);
    expect_new_bytes_and_no_old_pin(refill ? map_at(buffer) : buffer);
    release(buffer);
    EXPECT(wait_for_unpin(buffer, size));
}

static void by_unmapping(char *buffer)
{
    EXPECT_OK(munmap(buffer, size));
}

static void by_moving_away(char *buffer)
{
    EXPECT(mremap(buffer, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, map_filled(size, 0)) != MAP_FAILED);
}

static void by_moving_over(char *buffer)
{
    EXPECT(mremap(map_filled(size, 0), size, size, MREMAP_MAYMOVE | MREMAP_FIXED, buffer) == buffer);
}

static void by_discarding_one_page(char *buffer)
{
    EXPECT_OK(madvise(buffer + size / 2, 1, MADV_DONTNEED));
}

CASE(munmap)
{
    release_mapping(by_unmapping, true);
}

CASE(mremap_from)
{
    release_mapping(by_moving_away, true);
}

CASE(mremap_onto)
{
    release_mapping(by_moving_over, false);
}

CASE(madvise)
{
    release_mapping(by_discarding_one_page, false);
}

CASE(neighbours)
{
    start();
    char *left = malloc(size), *middle = malloc(size), *right = malloc(size);

    free(cached(memset(middle, 0, size)));
    cached(left);
    cached(right);
    free(cached(malloc(size)));
    uint64_t before = pin->counters->registrations;
    EXPECT(transfer_carries(domain, left, size, LOCAL_RIGHTS, 'L'));
    EXPECT(transfer_carries(domain, right, size, LOCAL_RIGHTS, 'R'));
    EXPECT_THAT(pin->counters->registrations, ==, before);
}

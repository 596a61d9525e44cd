/* The kernel cannot move a pinned page. */
#include "tests/programs/footprint/shared.h"

#include <linux/mempolicy.h>
#include <sys/uio.h>

enum { COLLAPSE = 25, HUGE_PAGE = 2 << 20 };

static char *map_huge_aligned(size_t size)
{
    char *mapping = mmap(NULL, size + HUGE_PAGE, READ_WRITE, ANONYMOUS, -1, 0);

    return mapping + -(uintptr_t)mapping % HUGE_PAGE;
}

static bool collapse(char *start)
{
    enum { PROCESS_MADVISE = 440, PIDFD_OPEN = 434 };

    if (!argument_is(1, "by_pidfd"))
        return madvise(start, HUGE_PAGE, COLLAPSE) == 0;
    return syscall(PROCESS_MADVISE, syscall(PIDFD_OPEN, getpid(), 0), &(struct iovec){start, HUGE_PAGE}, 1,
                   COLLAPSE, 0) == HUGE_PAGE;
}

/* usage: collapses registered|beside [by_pidfd]. The last page of the huge one has never been touched. */
CASE(collapses)
{
    char *trial = memset(map_huge_aligned(HUGE_PAGE), 1, HUGE_PAGE - PAGE);
    char *mapping = memset(map_huge_aligned(2 * HUGE_PAGE), 1, 2 * HUGE_PAGE - PAGE);

    if (!collapse(trial))
        skip_program("this host cannot collapse pages");
    start();
    register_and_close(domain, mapping + (argument_is(0, "beside") ? 0 : HUGE_PAGE), PAGE, LOCAL_RIGHTS);
    EXPECT(collapse(mapping + HUGE_PAGE));

    /* Once there is nothing left to move, a region stays. */
    const uint64_t before = pin->counters->registrations;
    for (int turn = 0; turn < 3; turn++) {
        register_and_close(domain, mapping + HUGE_PAGE, PAGE, LOCAL_RIGHTS);
        EXPECT(collapse(mapping + HUGE_PAGE));
    }
    EXPECT_THAT(pin->counters->registrations - before, ==, 1);
}

CASE(collapses_after_a_discard)
{
    char *trial = memset(map_huge_aligned(HUGE_PAGE), 1, HUGE_PAGE);
    char *mapping = memset(map_huge_aligned(HUGE_PAGE), 1, HUGE_PAGE);

    if (!collapse(trial))
        skip_program("this host cannot collapse pages");
    start();
    register_and_close(domain, mapping, PAGE, LOCAL_RIGHTS);
    register_and_close(domain, mapping + MIB, PAGE, LOCAL_RIGHTS);
    EXPECT_OK(madvise(mapping + MIB / 2, PAGE, MADV_DONTNEED));
    EXPECT(collapse(mapping));
}

CASE(collapses_up_to_an_untouched_tail)
{
    char *trial = memset(map_huge_aligned(HUGE_PAGE), 1, HUGE_PAGE);
    char *mapping = memset(map_huge_aligned(2 * HUGE_PAGE), 1, HUGE_PAGE / 2);

    if (!collapse(trial))
        skip_program("this host cannot collapse pages");
    start();
    register_and_close(domain, mapping, PAGE, LOCAL_RIGHTS);
    if (madvise(mapping, 2 * HUGE_PAGE, COLLAPSE) != 0) {
        EXPECT_THAT(errno, ==, EINVAL);
        EXPECT_THAT(pin->counters->live_regions, ==, 0);
    }
}

/* usage: moves_to_a_node mbind|move_pages|migrate_pages. One node is enough to show what is pinned then. */
CASE(moves_to_a_node)
{
    const unsigned long nodes = 1;
    char *buffer = map_filled(PAGE, 1), *other = memset(map_huge_aligned(HUGE_PAGE), 1, PAGE);
    int node = 0, status;

    start();
    if (syscall(SYS_move_pages, 0, 1, &buffer, NULL, &status, 0) != 0)
        skip_program("this host cannot move pages");
    register_and_close(domain, buffer, PAGE, LOCAL_RIGHTS);
    syscall(SYS_move_pages, 0, 1, &buffer, NULL, &status, 0);
    syscall(SYS_move_pages, 0, 1, &other, &node, &status, MPOL_MF_MOVE);
    EXPECT(syscall(SYS_move_pages, 0, 1, (void *)8, &node, &status, MPOL_MF_MOVE) == -1 && errno == EFAULT);
    EXPECT_THAT(pin->counters->live_regions, ==, 1);
    if (argument_is(0, "mbind"))
        syscall(SYS_mbind, buffer, PAGE, MPOL_BIND, &nodes, 2, MPOL_MF_MOVE);
    else if (argument_is(0, "move_pages"))
        syscall(SYS_move_pages, 0, 1, &buffer, &node, &status, MPOL_MF_MOVE);
    else
        syscall(SYS_migrate_pages, getpid(), 2, &nodes, &nodes);
    EXPECT_THAT(pin->counters->live_regions, ==, 0);
}

CASE(holds_a_slice_after_a_move)
{
    const unsigned long nodes = 1;
    char *mapping = map_filled(MIB, 1);

    start();
    register_and_close(domain, mapping, MIB, LOCAL_RIGHTS);
    syscall(SYS_mbind, mapping, MIB, MPOL_BIND, &nodes, 2, MPOL_MF_MOVE);
    register_and_close(domain, mapping, MIB, LOCAL_RIGHTS);
    EXPECT_THAT(real_region(must_register(domain, mapping, PAGE, LOCAL_RIGHTS)).length, ==, PAGE);
}

/*
 * usage: releases_most_of_a_huge_page free|dontneed|munmap [BYTES_AT_A_TIME]. The kernel frees none of it
 * while any page is pinned.
 */
CASE(releases_most_of_a_huge_page)
{
    const bool lazily = argument_is(0, "free");
    const size_t step = number_argument(1, HUGE_PAGE - 2 * PAGE);
    char *mapping = memset(map_huge_aligned(2 * HUGE_PAGE), 1, 2 * HUGE_PAGE);

    start();
    register_and_close(domain, mapping, PAGE, LOCAL_RIGHTS);
    register_and_close(domain, mapping + HUGE_PAGE - PAGE, PAGE, LOCAL_RIGHTS);
    register_and_close(domain, mapping + HUGE_PAGE, PAGE, LOCAL_RIGHTS);
    pin->settings->callback = close_slowly;
    for (char *part = mapping + PAGE; part + step < mapping + HUGE_PAGE; part += step)
        EXPECT_OK(argument_is(0, "munmap") ? munmap(part, step)
                                           : madvise(part, step, lazily ? MADV_FREE : MADV_DONTNEED));
    if (lazily)
        EXPECT_THAT(pin->counters->live_regions, ==, 1);
    EXPECT_SOON(pin->counters->live_regions == 1);
}

/* The kernel joins glibc's mappings for neighbouring blocks, so one huge page may hold several. */
CASE(frees_most_of_a_huge_page)
{
    enum { BLOCKS = 64 };
    char *blocks[BLOCKS];

    mallopt(M_MMAP_THRESHOLD, 128 * KIB);
    start();
    for (int i = 0; i < BLOCKS; i++)
        blocks[i] = filled_block(128 * KIB);
    register_and_close(domain, blocks[BLOCKS / 2], PAGE, LOCAL_RIGHTS);
    for (int i = 0; i < BLOCKS; i++)
        if (i != BLOCKS / 2)
            free(blocks[i]);
    EXPECT_SOON(pin->counters->live_regions == 0);
}

CASE(unmaps_beside_a_large_region)
{
    const size_t size = 17 * MIB;
    char *mapping = memset(map_huge_aligned(size + MIB), 1, size + MIB);

    start();
    register_and_close(domain, mapping, size, LOCAL_RIGHTS);
    EXPECT_OK(munmap(mapping + size, MIB));
    register_and_close(domain, mapping, size, LOCAL_RIGHTS);
    EXPECT_THAT(pin->counters->registrations, ==, 1);
}

CASE(unmaps_most_of_a_huge_page_and_sends_again)
{
    char *mapping = memset(map_huge_aligned(HUGE_PAGE), 1, HUGE_PAGE);

    start();
    register_and_close(domain, mapping, PAGE, LOCAL_RIGHTS);
    EXPECT_OK(munmap(mapping + PAGE, HUGE_PAGE - PAGE));
    register_and_close(domain, mapping, PAGE, LOCAL_RIGHTS);
}

CASE(keeps_discarding_beside_a_buffer)
{
    enum { TURNS = 1000 };
    char *mapping = memset(map_huge_aligned(HUGE_PAGE), 1, HUGE_PAGE);

    start();
    for (int turn = 0; turn < TURNS; turn++) {
        register_and_close(domain, mapping, PAGE, LOCAL_RIGHTS);
        register_and_close(domain, mapping, PAGE, LOCAL_RIGHTS);
        EXPECT_OK(madvise(mapping + MIB, MIB, MADV_FREE));
    }
    EXPECT_THAT(pin->counters->registrations, <, TURNS / 10);
}

/* The kernel cannot move a pinned page. */
#include "tests/programs/footprint/shared.h"

#include <linux/mempolicy.h>

enum { COLLAPSE = 25, HUGE_PAGE = 2 << 20 };

static char *map_huge_aligned(size_t size)
{
    char *mapping = mmap(NULL, size + HUGE_PAGE, READ_WRITE, ANONYMOUS, -1, 0);

    return mapping + -(uintptr_t)mapping % HUGE_PAGE;
}

/* usage: collapses registered|beside. The last page of the huge one has never been touched. */
CASE(collapses)
{
    char *trial = memset(map_huge_aligned(HUGE_PAGE), 1, HUGE_PAGE - PAGE);
    char *mapping = memset(map_huge_aligned(2 * HUGE_PAGE), 1, 2 * HUGE_PAGE - PAGE);

    if (madvise(trial, HUGE_PAGE, COLLAPSE) != 0)
        skip_program("this host cannot collapse pages");
    start();
    register_and_close(domain, mapping + (argument_is(0, "beside") ? 0 : HUGE_PAGE), PAGE, LOCAL_RIGHTS);
    EXPECT_OK(madvise(mapping + HUGE_PAGE, HUGE_PAGE, COLLAPSE));
}

/* usage: moves_to_a_node mbind|move_pages|migrate_pages. One node is enough to show what is pinned then. */
CASE(moves_to_a_node)
{
    const unsigned long nodes = 1;
    char *buffer = map_filled(PAGE, 1), *other = map_filled(PAGE, 1);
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

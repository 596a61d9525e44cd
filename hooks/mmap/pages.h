/*
 * Rounds the arguments of a mapping call to the pages that the kernel may act on. These functions own no
 * state and take no lock, so they may run in any hook and in a signal handler.
 */
#ifndef HOOKS_MMAP_PAGES_H
#define HOOKS_MMAP_PAGES_H

#include "base/syscall.h"
#include "hooks/watch/maps.h"

enum { LARGEST_HUGE_PAGE = 1 << 30 };

static inline struct range round_to_pages(uintptr_t start, size_t size)
{
    return range_round(start, size, sys_page_size());
}

/* The kernel rounds to the mapping's own page size, which is at most the alignment of its start. */
static inline struct range round_to_huge_pages(uintptr_t start, size_t size)
{
    const size_t alignment = min_u64(start & -start, LARGEST_HUGE_PAGE);

    return range_round(start, size, max_u64(alignment, sys_page_size()));
}

/* For a mapping whose page size is not known. */
static inline struct range round_to_any_pages(uintptr_t start, size_t size)
{
    if (maps_huge_pages_seen())
        return round_to_huge_pages(start, size);
    return round_to_pages(start, size);
}

#endif

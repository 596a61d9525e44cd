#include "hooks/watch/main_heap.h"

#include "base/fork.h"
#include "base/reserve.h"
#include "base/syscall.h"
#include "hooks/watch/next.h"

#include <stdatomic.h>

/* The kernel visits each mapping in a range that it is asked to watch, so only so much is found at a time. */
enum { WINDOW = 32 << 20 };

static INHERITED _Atomic uintptr_t unchanged_from; /* It is 0 until the hooks follow the calls. */

static uintptr_t end_of_page(uintptr_t address)
{
    return range_round(address, 0, sys_page_size()).end;
}

static struct range unchanged_part(void)
{
    const uintptr_t start = unchanged_from;

    return (struct range){start, start ? max_u64(start, end_of_page((uintptr_t)glibc_break)) : 0};
}

void main_heap_start(void)
{
    unchanged_from = end_of_page((uintptr_t)SYS(brk, 0));
}

void main_heap_note_change(struct range pages)
{
    struct range heap;

    do {
        heap = unchanged_part();
        if (!range_size(heap) || !range_overlaps(pages, heap))
            return;
    } while (!atomic_compare_exchange_weak(&unchanged_from, &heap.start,
                                           end_of_page(min_u64(pages.end, heap.end))));
}

bool main_heap_find(uintptr_t address, struct range *pages)
{
    const struct range heap = unchanged_part();

    if (!range_contains(heap, address))
        return false;
    *pages = range_intersection(heap, range_round(address, 1, WINDOW));
    main_heap_spare_last_page(pages, address);
    return true;
}

void main_heap_spare_last_page(struct range *pages, uintptr_t address)
{
    const uintptr_t end = end_of_page((uintptr_t)glibc_break);
    const bool breaks_huge_page = end % HUGE_PAGE == 0;

    if (pages->end == end && address < end - sys_page_size() && !breaks_huge_page)
        pages->end -= sys_page_size();
}

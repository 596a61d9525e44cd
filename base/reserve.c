#include "base/reserve.h"

#include "base/fork.h"
#include "base/syscall.h"

#include <sys/mman.h>

enum { ADVICE_POPULATE_WRITE = 23, ADVICE_COLLAPSE = 25 }; /* Older headers lack these. */

/* There is room for one reservation for each thread, and the tables. Any beyond that go unrecorded. */
enum { MAX_RECORDS = 8448 };

static INHERITED struct record {
    _Atomic uintptr_t start, end; /* `start` is 0 in an empty record. */
} records[MAX_RECORDS];
static INHERITED _Atomic uint32_t records_used;

static void add_record(struct range range)
{
    for (uint32_t i = 0; i < MAX_RECORDS; i++) {
        uintptr_t empty = 0;

        if (!load_relaxed(records[i].start) &&
            atomic_compare_exchange_strong(&records[i].start, &empty, range.start)) {
            records[i].end = range.end;
            atomic_raise_to(&records_used, i + 1);
            return;
        }
    }
}

static void drop_record(uintptr_t start)
{
    for (uint32_t i = 0; i < records_used; i++) {
        if (records[i].start == start) {
            records[i].end = 0;
            records[i].start = 0;
        }
    }
}

bool reserve_covers(struct range range)
{
    for (uint32_t i = 0; i < records_used; i++) {
        const struct range reserved = {records[i].start, records[i].end};

        if (reserved.start && range_covers(reserved, range))
            return true;
    }
    return false;
}

void *reserve_memory(size_t size)
{
    const size_t page = sys_page_size();
    const size_t inner = range_round(0, size, page).end;
    const long base =
        SYS(mmap, 0, inner + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1);

    if (base < 0)
        return NULL;

    char *memory = (char *)base + page;
    add_record((struct range){(uintptr_t)memory, (uintptr_t)memory + inner});
    SYS(madvise, memory, inner, MADV_NOHUGEPAGE); /* Most tables are sparse. */
    SYS(munlock, memory, inner);                  /* After mlockall, all of it would become resident. */
    if (SYS(mprotect, memory, inner, PROT_READ | PROT_WRITE) == 0)
        return memory;
    unreserve_memory(memory, size);
    return NULL;
}

void reserve_populate(const volatile void *memory, size_t size)
{
    SYS(madvise, memory, size, ADVICE_POPULATE_WRITE); /* Before Linux 5.14 it fails, which is no harm. */
}

void unreserve_memory(void *memory, size_t size)
{
    const size_t page = sys_page_size();

    if (!memory)
        return;
    drop_record((uintptr_t)memory);
    SYS(munmap, (char *)memory - page, size + 2 * page);
}

void unreserve_guards(void *memory, size_t size)
{
    drop_record((uintptr_t)memory);
    SYS(munmap, (char *)memory - sys_page_size(), sys_page_size());
    SYS(munmap, (char *)memory + size, sys_page_size());
}

void *reserve_huge_aligned(size_t size)
{
    const uintptr_t unaligned = (uintptr_t)reserve_memory(size + HUGE_PAGE);

    return (void *)range_round(unaligned, 0, HUGE_PAGE).end;
}

void collapse_to_huge_pages(const volatile void *memory, size_t size)
{
    /* Before Linux 6.1 the second call fails, and khugepaged does the work in its own time. */
    if (SYS(madvise, memory, size, MADV_HUGEPAGE) == 0)
        SYS(madvise, memory, size, ADVICE_COLLAPSE);
}

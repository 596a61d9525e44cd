#include "base/reserve.h"

#include "base/range.h"
#include "base/syscall.h"

#include <sys/mman.h>

enum { ADVICE_COLLAPSE = 25 }; /* MADV_COLLAPSE, which older headers lack */

void *reserve_memory(size_t size)
{
    const size_t page = sys_page_size();
    const size_t inner = range_round(0, size, page).end;
    const long base =
        SYS(mmap, 0, inner + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1);

    if (base < 0)
        return NULL;

    char *memory = (char *)base + page;
    SYS(madvise, memory, inner, MADV_NOHUGEPAGE); /* Most tables are sparse. */
    SYS(munlock, memory, inner);                  /* After mlockall, all of it would become resident. */
    if (SYS(mprotect, memory, inner, PROT_READ | PROT_WRITE) == 0)
        return memory;
    unreserve_memory(memory, size);
    return NULL;
}

void unreserve_memory(void *memory, size_t size)
{
    const size_t page = sys_page_size();

    if (memory)
        SYS(munmap, (char *)memory - page, size + 2 * page);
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

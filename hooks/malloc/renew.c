#include "hooks/malloc/renew.h"

#include "hooks/malloc/chunk.h"
#include "hooks/mmap/page_marks.h"
#include "hooks/watch/verdict.h"

#include <sys/mman.h>

/* Gives the pages the attributes of a new mapping. Returns false if it cannot, as when they are locked. */
static bool reset_attributes(struct range pages)
{
    const size_t size = range_size(pages);

    if (page_mark_seen(PAGE_MARK_DONTFORK) || page_mark_seen(PAGE_MARK_TRAP))
        return false;
    /* With these flags msync does nothing, except to fail on locked pages. */
    if (SYS(msync, pages.start, size, MS_ASYNC | MS_INVALIDATE) != 0)
        return false;
    SYS(madvise, pages.start, size, MADV_KEEPONFORK);
    SYS(madvise, pages.start, size, MADV_DODUMP);
    return SYS(mprotect, pages.start, size, PROT_READ | PROT_WRITE) == 0;
}

bool block_renew(struct range block)
{
    if (!range_is_private(block))
        return false;
    return !is_mapped_chunk((void *)block.start) || reset_attributes(block_footprint(block));
}

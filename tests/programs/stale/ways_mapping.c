/* Ways through libc's mapping calls. */
#include "tests/programs/stale/stale.h"

#include <stdlib.h>
#include <sys/shm.h>
#include <sys/uio.h>

/* Newer than some C libraries' headers */
enum { ADVICE_DONTNEED_LOCKED = 24, ADVICE_COLLAPSE = 25, ADVICE_GUARD = 102, ADVICE_UNGUARD = 103 };

/* Nothing is replaced: shows that a cache is at work at all. */
WAY(control, SAME_PAGES)
{
    second_use(used_mapping(), 0);
}

static void unmap_part(size_t offset, size_t length)
{
    char *buffer = used_mapping();

    EXPECT_OK(munmap(buffer + offset, length));
    refill_and_reuse(buffer, buffer + offset, length);
}

WAY(munmap_whole, PLAIN)
{
    unmap_part(0, SIZE);
}

WAY(munmap_head, PLAIN)
{
    unmap_part(0, PAGE);
}

WAY(munmap_middle, PLAIN)
{
    unmap_part(SIZE / 2, PAGE);
}

WAY(munmap_tail, PLAIN)
{
    unmap_part(SIZE - PAGE, PAGE);
}

WAY(munmap_around, PLAIN)
{
    char *base = map_anonymous(64 * MIB), *buffer = first_use(base + 32 * MIB, 0);

    EXPECT_OK(munmap(base, 64 * MIB));
    refill_and_reuse(buffer, buffer, SIZE);
}

static char *map_huge_page(void *where)
{
    char *huge_page = map_at(where, 2 * MIB, ANONYMOUS | MAP_HUGETLB, -1);

    NEED(huge_page);
    return huge_page;
}

WAY(munmap_hugetlb, ALONE)
{
    char *buffer = first_use(map_huge_page(NULL), 0);

    EXPECT_OK(munmap(buffer, 2 * MIB));
    released();
    HOPE(map_huge_page(buffer) == buffer);
    second_use(buffer, 0);
}

WAY(mmap_fixed, PLAIN)
{
    char *buffer = used_mapping();

    EXPECT(map_at(buffer, SIZE, ANONYMOUS | MAP_FIXED, -1));
    reuse(buffer);
}

WAY(mmap64_fixed, PLAIN)
{
    char *buffer = used_mapping();

    EXPECT(mmap64(buffer, SIZE, READ_WRITE, ANONYMOUS | MAP_FIXED, -1, 0) == buffer);
    reuse(buffer);
}

/* The kernel rounds a length of 1 up to the page, whose second half belongs to the buffer. */

static char *used_from_mid_page(void)
{
    return first_use(map_anonymous(SIZE + PAGE) + PAGE / 2, 0);
}

WAY(unaligned_munmap, PLAIN)
{
    char *buffer = used_from_mid_page();

    EXPECT_OK(munmap(buffer - PAGE / 2, 1));
    refill_and_reuse(buffer, buffer - PAGE / 2, 1);
}

WAY(unaligned_madvise, PLAIN)
{
    char *buffer = used_from_mid_page();

    EXPECT_OK(madvise(buffer - PAGE / 2, 1, MADV_DONTNEED));
    reuse(buffer);
}

WAY(unaligned_mmap, PLAIN)
{
    char *buffer = used_from_mid_page();

    EXPECT(map_at(buffer - PAGE / 2, 1, ANONYMOUS | MAP_FIXED, -1));
    reuse(buffer);
}

WAY(unaligned_mremap, PLAIN)
{
    char *source = map_anonymous(PAGE), *buffer = used_from_mid_page();

    EXPECT(mremap(source, 1, 1, MREMAP_MAYMOVE | MREMAP_FIXED, buffer - PAGE / 2) != MAP_FAILED);
    reuse(buffer);
}

WAY(unaligned_hugetlb, ALONE)
{
    char *base = map_huge_page(NULL), *buffer = first_use(base + MIB, 0);

    NEED(map_at(base, 1, ANONYMOUS | MAP_HUGETLB | MAP_FIXED, -1));
    reuse(buffer);
}

WAY(mremap_move, PLAIN)
{
    char *target = map_anonymous(SIZE), *buffer = used_mapping();

    EXPECT(mremap(buffer, SIZE, SIZE, MREMAP_MAYMOVE | MREMAP_FIXED, target) == target);
    refill_and_reuse(buffer, buffer, SIZE);
}

WAY(mremap_target, PLAIN)
{
    char *source = map_anonymous(SIZE), *buffer = used_mapping();

    EXPECT(mremap(source, SIZE, SIZE, MREMAP_MAYMOVE | MREMAP_FIXED, buffer) == buffer);
    reuse(buffer);
}

WAY(mremap_dontunmap, PLAIN)
{
    char *buffer = used_mapping();

    NEED(mremap(buffer, SIZE, SIZE, MREMAP_MAYMOVE | MREMAP_DONTUNMAP, NULL) != MAP_FAILED);
    reuse(buffer);
}

WAY(mremap_shrink, PLAIN)
{
    char *buffer = used_mapping();

    EXPECT(mremap(buffer, SIZE, SIZE / 2, 0) == buffer);
    refill_and_reuse(buffer, buffer + SIZE / 2, SIZE / 2);
}

static void grow(char *base, size_t length, char *buffer)
{
    char *grown = mremap(base, length, 64 * SIZE, MREMAP_MAYMOVE);

    EXPECT(grown != MAP_FAILED);
    if (grown == base)
        second_use(buffer, 0);
    else
        refill_and_reuse(buffer, base, length);
}

/* A watcher that splits a mapping makes these fail with EFAULT. */
WAY(mremap_grow, SAME_PAGES)
{
    char *base = map_anonymous(4 * SIZE);

    grow(base, 4 * SIZE, first_use(base + SIZE, 0));
}

/* A reservation that is opened in two steps is one mapping to the kernel, unless a watcher parts them. */
static void extend_and_grow(bool by_mmap, bool touch)
{
    char *base = mmap(NULL, 4 * SIZE, PROT_NONE, ANONYMOUS, -1, 0), *buffer = base + SIZE;

    EXPECT_OK(mprotect(buffer, SIZE, READ_WRITE));
    first_use(buffer, 0);
    EXPECT(by_mmap ? !!map_at(buffer + SIZE, SIZE, ANONYMOUS | MAP_FIXED, -1)
                   : !mprotect(buffer + SIZE, SIZE, READ_WRITE));
    if (touch)
        buffer[SIZE] = 1;
    grow(buffer, 2 * SIZE, buffer);
}

WAY(mremap_grow_after_mprotect, SAME_PAGES)
{
    extend_and_grow(false, false);
}

WAY(mremap_grow_after_mprotect_and_use, SAME_PAGES)
{
    extend_and_grow(false, true);
}

WAY(mremap_grow_after_mmap_and_use, SAME_PAGES)
{
    extend_and_grow(true, true);
}

/* The kernel joins the halves again only if the watcher has let go of both or neither. */
WAY(mremap_grow_after_replacing_half, PLAIN)
{
    char *buffer = used_mapping();

    EXPECT(map_at(buffer + SIZE / 2, SIZE / 2, ANONYMOUS | MAP_FIXED, -1));
    buffer[SIZE / 2] = 1;
    grow(buffer, SIZE, buffer);
}

static void advise(char *buffer, int advice, int then)
{
    NEED(!madvise(buffer, SIZE, advice) && !madvise(buffer, SIZE, then));
    reuse(buffer);
}

WAY(madv_dontneed, PLAIN)
{
    advise(used_mapping(), MADV_DONTNEED, MADV_NORMAL);
}

WAY(madv_dontneed_locked, PLAIN)
{
    advise(used_mapping(), ADVICE_DONTNEED_LOCKED, MADV_NORMAL);
}

WAY(madv_free_pageout, SAME_PAGES)
{
    advise(used_mapping(), MADV_FREE, MADV_PAGEOUT);
}

WAY(madv_guard, PLAIN)
{
    advise(used_mapping(), ADVICE_GUARD, ADVICE_UNGUARD);
}

WAY(madv_remove, SHARED)
{
    advise(first_use(map_at(NULL, SIZE, MAP_SHARED | MAP_ANONYMOUS, -1), 0), MADV_REMOVE, MADV_NORMAL);
}

WAY(madv_collapse, SAME_PAGES)
{
    char *base = map_anonymous(4 * MIB), *buffer = first_use(base + -(uintptr_t)base % (2 * MIB), 0);

    madvise(buffer, 2 * MIB, ADVICE_COLLAPSE); /* refused while the pages are pinned */
    second_use(buffer, 0);
}

/* The call fails at the hole, but has discarded the pages by then. */
WAY(madv_across_hole, PLAIN)
{
    char *buffer = first_use(map_anonymous(SIZE + 2 * PAGE), 0);

    EXPECT_OK(munmap(buffer + SIZE, PAGE));
    HOPE(madvise(buffer, SIZE + 2 * PAGE, MADV_DONTNEED) == -1);
    reuse(buffer);
}

/* glibc hands advice that POSIX does not name to the kernel. */
WAY(posix_madvise, PLAIN)
{
    char *buffer = used_mapping();

    NEED(!posix_madvise(buffer, SIZE, ADVICE_DONTNEED_LOCKED));
    reuse(buffer);
}

#if __GLIBC_PREREQ(2, 36)
WAY(process_madvise, PLAIN)
{
    struct iovec ranges[] = {{map_anonymous(PAGE), PAGE}, {used_mapping(), SIZE}};
    int self = (int)syscall(SYS_pidfd_open, getpid(), 0);

    NEED(process_madvise(self, ranges, 2, MADV_DONTNEED, 0) == (ssize_t)(PAGE + SIZE));
    reuse(ranges[1].iov_base);
}
#endif

static void protect_last_page(int protection)
{
    char *buffer = used_mapping();

    EXPECT_OK(mprotect(buffer + SIZE - PAGE, 1, protection));
    released();
    must_be_refused(buffer);
}

WAY(mprotect_none, PLAIN)
{
    protect_last_page(PROT_NONE);
}

WAY(mprotect_read, PLAIN)
{
    protect_last_page(PROT_READ);
}

WAY(pkey_mprotect, PLAIN)
{
    char *buffer = used_mapping();

    NEED(!pkey_mprotect(buffer, SIZE, PROT_NONE, -1));
    released();
    must_be_refused(buffer);
}

static void lower_the_break(bool by_brk)
{
    free(malloc(100 * KIB)); /* room for the libraries, so that malloc leaves the break alone */
    char *start = sbrk(2 * SIZE), *buffer = first_use(page_above(start), 0);

    HOPE(sbrk(0) == start + 2 * SIZE);
    EXPECT(by_brk ? !brk(start) : sbrk(-(intptr_t)(2 * SIZE)) != MAP_FAILED);
    released();
    HOPE(sbrk(2 * SIZE) == start);
    second_use(buffer, 0);
}

WAY(sbrk, ALONE)
{
    lower_the_break(false);
}

WAY(brk, ALONE)
{
    lower_the_break(true);
}

WAY(shmdt, SHARED)
{
    char *buffer = first_use(attach_segment(NULL, 0), 0);

    EXPECT_OK(shmdt(buffer));
    released();
    second_use(attach_segment(buffer, 0), 0);
}

WAY(shmat_remap, PLAIN)
{
    reuse(attach_segment(used_mapping(), SHM_REMAP));
}

WAY(remap_file_pages, SHARED)
{
    char *buffer = first_use(map_at(NULL, SIZE, MAP_SHARED, memory_file(2 * SIZE)), 0);

    NEED(!remap_file_pages(buffer, SIZE, 0, SIZE / PAGE, 0));
    reuse(buffer);
}

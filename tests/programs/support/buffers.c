/* The ways of coming by a buffer that buffers.h lists. */
#include "tests/programs/support/buffers.h"

#include "tests/programs/support/kernel.h"
#include "tests/programs/support/support.h"

#include <stdlib.h>

#define HUGE_BLOCK (40 * MIB)

static bool is(const struct buffers *buffers, const char *way)
{
    return strcmp(buffers->way, way) == 0;
}

/* The guards keep the kernel from merging this mapping with its neighbours. */
static char *map_between_guards(size_t size)
{
    char *start = map_filled(size + 2 * PAGE, 0) + PAGE;

    EXPECT_OK(mprotect(start - PAGE, PAGE, PROT_NONE));
    EXPECT_OK(mprotect(start + size, PAGE, PROT_NONE));
    return start;
}

/* Each way but `munmap` and `syscall` leaves no moment at which another thread could map the address. */
static void replace_pages(const struct buffers *buffers)
{
    char *start = buffers->current;
    const size_t size = buffers->size;
    const int flags = ANONYMOUS | MAP_FIXED;

    if (is(buffers, "munmap")) {
        EXPECT_OK(munmap(start, size));
        EXPECT(map_into_hole(start, size));
    } else if (is(buffers, "map-fixed")) {
        EXPECT(mmap(start, size, READ_WRITE, flags, -1, 0) == start);
    } else if (is(buffers, "dontneed")) {
        EXPECT_OK(madvise(start, size, MADV_DONTNEED));
    } else if (is(buffers, "mremap")) {
        EXPECT(mremap(map_filled(size, 0), size, size, MREMAP_MAYMOVE | MREMAP_FIXED, start) == start);
    } else if (is(buffers, "syscall")) {
        EXPECT_OK(syscall(SYS_munmap, start, size));
        EXPECT(syscall(SYS_mmap, start, size, READ_WRITE, flags, -1L, 0L) == (long)start);
    } else if (is(buffers, "bare")) {
        EXPECT(RAW(mmap, start, size, READ_WRITE, flags, -1) == (long)start);
    } else {
        FAIL("there is no way of coming by a buffer called %s", buffers->way);
    }
}

char *next_buffer(struct buffers *buffers)
{
    char *last = buffers->current;

    if (is(buffers, "fixed")) {
        if (!last)
            buffers->current = malloc(buffers->size);
    } else if (is(buffers, "two")) {
        buffers->current = buffers->other ? buffers->other : malloc(buffers->size);
        buffers->other = last;
    } else if (is(buffers, "malloc") || is(buffers, "huge")) {
        free(last);
        buffers->current = malloc(is(buffers, "huge") ? HUGE_BLOCK : buffers->size);
    } else if (!last) {
        buffers->current = map_between_guards(buffers->size);
    } else {
        replace_pages(buffers);
    }
    EXPECT(buffers->current);
    return buffers->current;
}

/* Ways that avoid libc's wrappers. */
#include "tests/programs/stale/stale.h"

#include <dlfcn.h>
#include <liburing.h>
#include <stdlib.h>

#define UNSEEN (AROUND_LIBC | NO_ARRIVAL)

WAY(syscall_munmap, PLAIN)
{
    char *buffer = used_mapping();

    EXPECT_OK(syscall(SYS_munmap, buffer, SIZE));
    refill_and_reuse(buffer, buffer, SIZE);
}

WAY(syscall_madvise, PLAIN)
{
    char *buffer = used_mapping();

    EXPECT_OK(syscall(SYS_madvise, buffer, SIZE, MADV_DONTNEED));
    reuse(buffer);
}

WAY(syscall_mmap, PLAIN)
{
    reuse((char *)syscall(SYS_mmap, used_mapping(), SIZE, READ_WRITE, ANONYMOUS | MAP_FIXED, -1, 0L));
}

WAY(syscall_mremap, PLAIN)
{
    char *source = map_anonymous(SIZE);

    reuse((char *)syscall(SYS_mremap, source, SIZE, SIZE, MREMAP_MAYMOVE | MREMAP_FIXED, used_mapping()));
}

static char *unmapped_by_asm(void)
{
    char *buffer = used_mapping();

    EXPECT_OK(RAW(munmap, buffer, SIZE));
    released();
    return buffer;
}

WAY(asm_munmap, AROUND_LIBC)
{
    char *buffer = unmapped_by_asm();

    refill_and_reuse(buffer, buffer, SIZE);
}

WAY(asm_munmap_then_shmat, AROUND_LIBC)
{
    second_use(attach_segment(unmapped_by_asm(), 0), 0);
}

WAY(asm_munmap_then_growth, AROUND_LIBC)
{
    char *base = map_anonymous(2 * SIZE), *buffer = first_use(base + SIZE, 0);

    EXPECT_OK(RAW(munmap, buffer, SIZE));
    released();
    HOPE(mremap(base, SIZE, 2 * SIZE, 0) == base);
    second_use(buffer, 0);
}

WAY(asm_munmap_then_asm_mmap, UNSEEN)
{
    char *buffer = unmapped_by_asm();

    HOPE(RAW(mmap, buffer, SIZE, READ_WRITE, ANONYMOUS, -1) == (long)buffer);
    second_use(buffer, 0);
}

WAY(asm_madvise, UNSEEN)
{
    char *buffer = used_mapping();

    EXPECT_OK(RAW(madvise, buffer, SIZE, MADV_DONTNEED));
    reuse(buffer);
}

/* The new mapping has to be watched in its turn. */
WAY(asm_mmap_twice, UNSEEN)
{
    char *buffer = map_anonymous(SIZE);

    for (int round = 0; round < 2; round++) {
        EXPECT(RAW(mmap, first_use(buffer, 0), SIZE, READ_WRITE, ANONYMOUS | MAP_FIXED, -1) == (long)buffer);
        released();
    }
    second_use(buffer, 0);
}

WAY(asm_mremap_target, UNSEEN)
{
    char *source = map_anonymous(SIZE);

    reuse((char *)RAW(mremap, source, SIZE, SIZE, MREMAP_MAYMOVE | MREMAP_FIXED, used_mapping()));
}

WAY(asm_mremap_dontunmap, UNSEEN)
{
    char *buffer = used_mapping();

    NEED(RAW(mremap, buffer, SIZE, SIZE, MREMAP_MAYMOVE | MREMAP_DONTUNMAP) > 0);
    reuse(buffer);
}

WAY(asm_brk, UNSEEN | ALONE)
{
    free(malloc(100 * KIB));
    char *start = sbrk(2 * SIZE), *buffer = first_use(page_above(start), 0);

    HOPE(sbrk(0) == start + 2 * SIZE);
    EXPECT(RAW(brk, start) == (long)start);
    released();
    EXPECT(RAW(brk, start + 2 * SIZE) == (long)(start + 2 * SIZE));
    second_use(buffer, 0);
}

WAY(uring_madvise, UNSEEN)
{
    struct io_uring ring;
    struct io_uring_cqe *completion;

    NEED(!io_uring_queue_init(1, &ring, 0));
    char *buffer = used_mapping();
    io_uring_prep_madvise(io_uring_get_sqe(&ring), buffer, SIZE, MADV_DONTNEED);
    NEED(io_uring_submit(&ring) == 1 && !io_uring_wait_cqe(&ring, &completion) && !completion->res);
    reuse(buffer);
}

static void unmap_through(int (*unmap)(void *, size_t))
{
    char *buffer = used_mapping();

    EXPECT_OK(unmap(buffer, SIZE));
    refill_and_reuse(buffer, buffer, SIZE);
}

WAY(dlsym_munmap, AROUND_LIBC)
{
    unmap_through(dlsym(RTLD_DEFAULT, "munmap"));
}

WAY(deepbind_munmap, AROUND_LIBC)
{
    unmap_through(dlsym(open_plugin(RTLD_DEEPBIND), "plugin_unmap"));
}

WAY(dlsym_madvise, UNSEEN)
{
    int (*advise)(void *, size_t, int) = dlsym(dlopen("libc.so.6", RTLD_NOW), "madvise");
    char *buffer = used_mapping();

    EXPECT_OK(advise(buffer, SIZE, MADV_DONTNEED));
    reuse(buffer);
}

/* One thread takes the address over while the thread that unmapped it is still inside the call. */

static void *unmap_by_libc(void *buffer)
{
    EXPECT_OK(munmap(buffer, SIZE));
    return NULL;
}

static void *unmap_by_asm(void *buffer)
{
    EXPECT_OK(RAW(munmap, buffer, SIZE));
    return NULL;
}

static void race(void *(*unmap)(void *))
{
    for (int round = 0; round < 25; round++) {
        char *buffer = used_mapping();
        pthread_t thread = spawn_thread(unmap, buffer);

        for (uint64_t deadline = now_ms() + PATIENCE_MS;
             !map_at(buffer, SIZE, ANONYMOUS | MAP_FIXED_NOREPLACE, -1);)
            HOPE(now_ms() < deadline);
        second_use(buffer, REGISTER_FIRST);
        join_thread(thread);
        if (round % 4 == 0) /* fimrc backs off when nothing is ever reused */
            first_use(first_use(buffer, 0), 0);
        EXPECT_OK(munmap(buffer, SIZE));
    }
    released();
}

WAY(race_munmap, PLAIN)
{
    race(unmap_by_libc);
}

WAY(race_asm_munmap, PLAIN)
{
    race(unmap_by_asm);
}

/* Ways through malloc and its relatives. */
#include "tests/programs/stale/stale.h"

#include <dlfcn.h>
#include <malloc.h>
#include <stdlib.h>

#define HEAP_BLOCK (4 * MIB)
#define MAPPED_BLOCK (64 * MIB)

static void *(*allocate)(size_t) = malloc;
static void (*release)(void *) = free;

static bool covers(const char *block, size_t size, const char *buffer)
{
    return block && block <= buffer && buffer + SIZE <= block + size;
}

static void reallocate_and_reuse(char *buffer, size_t size)
{
    released();
    for (int tries = 0; !covers(allocate(size), size, buffer); tries++)
        HOPE(tries < 16);
    second_use(buffer, 0);
}

static char *used_middle(char *block, size_t size)
{
    EXPECT(block);
    return first_use(block + size / 2, 0);
}

static void free_block(size_t size, void (*then)(void))
{
    /* A free chunk below the block takes the libraries' own allocations, so the block stays on top. */
    void *cushion = allocate(100 * KIB);
    allocate(100 * KIB);
    char *block = allocate(size);

    release(cushion);
    char *buffer = used_middle(block, size);
    release(block);
    if (then)
        then();
    reallocate_and_reuse(buffer, size);
}

static void keep_blocks_in_heap(int trim_threshold)
{
    mallopt(M_MMAP_THRESHOLD, 32 * MIB);
    mallopt(M_TRIM_THRESHOLD, trim_threshold);
}

/* Asks whichever allocator is loaded to give its free pages back. */
static void purge(void)
{
    int (*jemalloc)(const char *, void *, size_t *, void *, size_t) = dlsym(RTLD_DEFAULT, "mallctl");
    void (*tcmalloc)(void) = dlsym(RTLD_DEFAULT, "MallocExtension_ReleaseFreeMemory");
    void (*mimalloc)(bool) = dlsym(RTLD_DEFAULT, "mi_collect");

    if (jemalloc)
        jemalloc("arena.4096.purge", NULL, NULL, NULL, 0);
    else if (tcmalloc)
        tcmalloc();
    else if (mimalloc)
        mimalloc(true);
    else
        malloc_trim(0);
}

/* Gives an allocator that purges by the clock some time and some traffic. */
static void idle(void)
{
    for (int round = 0; round < 3; round++) {
        sleep_ms(60);
        for (int i = 0; i < 200; i++)
            release(allocate(300 * KIB));
    }
}

WAY(free_mmapped, BY_FREE)
{
    free_block(MAPPED_BLOCK, NULL);
}

WAY(free_kept, BY_FREE | SAME_PAGES)
{
    keep_blocks_in_heap(1024 * MIB);
    free_block(HEAP_BLOCK, NULL);
}

static void *free_and_trim(void *unused)
{
    keep_blocks_in_heap(128 * KIB);
    free_block(HEAP_BLOCK, NULL);
    return NULL;
}

WAY(free_heap_trim, BY_FREE)
{
    free_and_trim(NULL);
}

WAY(free_arena_trim, BY_FREE)
{
    run_on_stack(free_and_trim, NULL, MIB);
}

WAY(free_then_purge, BY_FREE)
{
    keep_blocks_in_heap(1024 * MIB);
    free_block(HEAP_BLOCK, purge);
}

WAY(free_then_idle, BY_FREE)
{
    keep_blocks_in_heap(128 * KIB);
    free_block(HEAP_BLOCK, idle);
}

static void *free_here(void *block)
{
    free(block);
    return NULL;
}

WAY(free_on_another_thread, BY_FREE)
{
    run_on_stack(free_here, malloc(1), MIB); /* so that its stack and arena exist already */
    char *block = malloc(MAPPED_BLOCK), *buffer = used_middle(block, MAPPED_BLOCK);
    run_on_stack(free_here, block, MIB);
    reallocate_and_reuse(buffer, MAPPED_BLOCK);
}

/* By the last turn the block is parked, and it must still be given up. */
WAY(free_in_a_loop, BY_FREE)
{
    char *buffer = NULL;

    for (int turn = 0; turn < 6; turn++) {
        char *block = malloc(MAPPED_BLOCK);
        buffer = used_middle(block, MAPPED_BLOCK);
        free(block);
    }
    purge();
    reallocate_and_reuse(buffer, MAPPED_BLOCK);
}

static void resize_away(void *(*resize)(void *, size_t), size_t size)
{
    char *block = malloc(MAPPED_BLOCK), *buffer = used_middle(block, MAPPED_BLOCK);

    HOPE(resize(block, size) != block);
    reallocate_and_reuse(buffer, MAPPED_BLOCK);
}

static void *resize_array(void *block, size_t size)
{
    return reallocarray(block, size / 8, 8);
}

WAY(realloc_move, BY_FREE)
{
    resize_away(realloc, 4 * MAPPED_BLOCK);
}

WAY(realloc_array, BY_FREE)
{
    resize_away(resize_array, 4 * MAPPED_BLOCK);
}

WAY(realloc_to_zero, BY_FREE)
{
    resize_away(realloc, 0);
}

WAY(realloc_shrink, BY_FREE)
{
    char *block = malloc(MAPPED_BLOCK), *buffer = used_middle(block, MAPPED_BLOCK);

    block = realloc(block, MIB);
    released();
    HOPE(covers(realloc(block, MAPPED_BLOCK), MAPPED_BLOCK, buffer));
    second_use(buffer, 0);
}

WAY(cxx_delete, BY_FREE)
{
    NEED(dlopen("libstdc++.so.6", RTLD_NOW | RTLD_GLOBAL));
    allocate = dlsym(RTLD_DEFAULT, "_Znam");
    release = dlsym(RTLD_DEFAULT, "_ZdaPv");
    free_block(MAPPED_BLOCK, NULL);
}

/* malloc maps the hole with no call that a hook sees. */
WAY(asm_munmap_then_malloc, AROUND_LIBC | ALONE)
{
    char *base = map_anonymous(2 * MAPPED_BLOCK), *buffer = first_use(base + 3 * MAPPED_BLOCK / 2, 0);

    EXPECT_OK(RAW(munmap, base, 2 * MAPPED_BLOCK));
    reallocate_and_reuse(buffer, MAPPED_BLOCK);
}

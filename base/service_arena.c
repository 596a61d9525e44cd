#include "base/service_arena.h"

#include "base/fork.h"
#include "base/glibc_heap.h"
#include "base/range.h"
#include "base/syscall.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>

/* In an empty arena, the first block lies within so many bytes of the start. */
enum { FIRST_BLOCK_REACH = 16 << 10 };
/* A block of this size is too large to stay in the cache of the thread that frees it. */
enum { UNCACHED_SIZE = 1536 };

enum { SMALL_TOP = 1 << 20 };

/* These go around fimrc's hooks, which might wait for the very thread that is starting. */
void *glibc_malloc(size_t size) __asm__("__libc_malloc");
void glibc_free(void *block) __asm__("__libc_free");

static INHERITED atomic_bool is_glibc;
static INHERITED _Atomic(void *) room;
static INHERITED _Atomic uintptr_t heap_ends[4];
static INHERITED _Atomic uint32_t next_victim;
static INHERITED _Atomic uint32_t free_count;

void service_arena_set_glibc(bool malloc_is_glibc)
{
    is_glibc = malloc_is_glibc;
}

void service_arena_keep_room(void)
{
    free(atomic_exchange(&room, malloc(UNCACHED_SIZE)));
}

void service_arena_give_up_room(void)
{
    free(atomic_exchange(&room, NULL));
}

/*
 * glibc keeps the first few small blocks of each size that a thread frees, for that thread alone. So that
 * none of the program's stays there, these places are filled with our own.
 */
static void fill_thread_cache(void)
{
    enum { BLOCKS_PER_SIZE = 7, SMALLEST = 24, LARGEST = 1032, STEP = 16 };
    void *volatile blocks[BLOCKS_PER_SIZE];

    for (size_t size = SMALLEST; size <= LARGEST; size += STEP) {
        for (uint32_t i = 0; i < BLOCKS_PER_SIZE; i++)
            blocks[i] = malloc(size);
        for (uint32_t i = 0; i < BLOCKS_PER_SIZE; i++)
            free(blocks[i]);
    }
}

/* Whether the block lies near the start of its heap, below a chunk that ends on a page as the free top does.
 */
static bool is_alone_in_arena(const char *block)
{
    const char *next = block + chunk_size(block);
    const uintptr_t next_end = (uintptr_t)next - CHUNK_OVERHEAD + chunk_size(next);

    return (uintptr_t)block % GLIBC_HUGETLB_HEAP_SIZE < FIRST_BLOCK_REACH && next_end % sys_page_size() == 0;
}

/* An ended thread may have left these pages resident, and the program's next one can no longer use them. */
static void discard_free_top(size_t size)
{
    char *block = size > SMALL_TOP ? glibc_malloc(size - sys_page_size()) : NULL;

    if (!block)
        return;

    const uintptr_t start = range_round((uintptr_t)block, 0, sys_page_size()).end;
    SYS(madvise, start, (size & -sys_page_size()) - 2 * sys_page_size(), MADV_DONTNEED);
    glibc_free(block);
}

static void remember_heap(uintptr_t address)
{
    const uintptr_t end = range_round(address, 1, GLIBC_HEAP_SIZE).end;

    if (!service_arena_ends_at(end))
        heap_ends[next_victim++ % COUNT_OF(heap_ends)] = end;
}

bool service_arena_take(void)
{
    char *volatile block = malloc(UNCACHED_SIZE);
    /* glibc hands out the main arena, or a mapping, only when it can make no more arenas. */
    const bool has_choice = is_glibc && block && (chunk_header(block) & CHUNK_IN_THREAD_ARENA);
    const bool is_empty = has_choice && is_alone_in_arena(block);

    if (is_empty) {
        remember_heap((uintptr_t)block);
        discard_free_top(chunk_size(block + chunk_size(block)));
    }
    free(block);
    if (is_empty)
        fill_thread_cache();
    return is_empty || !has_choice;
}

void service_arena_note_thread_end(void)
{
    free_count++;
}

uint32_t service_arena_free_count(void)
{
    return is_glibc ? free_count : 0;
}

bool service_arena_ends_at(uintptr_t address)
{
    for (size_t i = 0; i < COUNT_OF(heap_ends); i++)
        if (heap_ends[i] == address)
            return true;
    return false;
}

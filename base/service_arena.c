#include "base/service_arena.h"

#include "base/atomics.h"
#include "base/fork.h"
#include "base/glibc_heap.h"

#include <stdlib.h>

/* In an empty arena, the first block and all those of fill_thread_cache() lie within so many bytes. */
enum { FIRST_BLOCK_REACH = 16 << 10, THREAD_CACHE_REACH = 512 << 10 };

/* This is too large for the cache of the thread that frees it, which would keep it from the service. */
enum { ROOM_SIZE = 1536 };

static INHERITED atomic_bool is_glibc;
static INHERITED _Atomic(void *) room;
static INHERITED _Atomic uintptr_t arena_address;

void service_arena_set_glibc(bool malloc_is_glibc)
{
    is_glibc = malloc_is_glibc;
}

void service_arena_keep_room(void)
{
    free(atomic_exchange(&room, malloc(ROOM_SIZE)));
}

void service_arena_give_up_room(void)
{
    free(atomic_exchange(&room, NULL));
}

/*
 * glibc keeps the first few small blocks of each size that a thread frees, for that thread alone. So that
 * none of the program's stays there, these places are filled with our own. Returns whether they all lie near
 * the start of this heap.
 */
static bool fill_thread_cache(uintptr_t heap)
{
    enum { BLOCKS_PER_SIZE = 7, SMALLEST = 24, LARGEST = 1032, STEP = 16 };
    void *volatile blocks[BLOCKS_PER_SIZE];
    bool all_near = true;

    for (size_t size = SMALLEST; size <= LARGEST && all_near; size += STEP) {
        for (uint32_t i = 0; i < BLOCKS_PER_SIZE; i++)
            blocks[i] = malloc(size);
        for (uint32_t i = 0; i < BLOCKS_PER_SIZE; i++) {
            all_near &= (uintptr_t)blocks[i] - heap < THREAD_CACHE_REACH;
            free(blocks[i]);
        }
    }
    return all_near;
}

bool service_arena_take(void)
{
    void *volatile block = malloc(1);
    const uintptr_t address = (uintptr_t)block;
    /* glibc hands out the main arena, or a mapping, only when it can make no more arenas. */
    const bool has_choice = is_glibc && block && (chunk_header(block) & CHUNK_IN_THREAD_ARENA);

    free(block);
    arena_address = address;
    if (!has_choice)
        return true;

    const uintptr_t offset = address % GLIBC_HUGETLB_HEAP_SIZE;
    return offset < FIRST_BLOCK_REACH && fill_thread_cache(address - offset);
}

uintptr_t service_arena_address(void)
{
    return arena_address;
}

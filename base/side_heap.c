#include "base/side_heap.h"

#include "base/atomics.h"
#include "base/fork.h"
#include "base/integer.h"
#include "base/reserve.h"

/*
 * A block takes a whole number of steps, of which the first is its header. Its index is its distance from
 * the start in steps, and none has index 0.
 */
enum { STEP = 16, MOST_STEPS = 65, ALL_STEPS = (16 << 20) / STEP };

/* `changes` makes a swap fail if the first block has been taken and freed again meanwhile. */
struct free_list {
    _Alignas(uint64_t) uint32_t first;
    uint32_t changes;
};

__thread volatile uint32_t side_heap_depth;

static INHERITED _Atomic(char *) memory;
static INHERITED struct range libc_code;
static INHERITED atomic_bool usable;
static INHERITED _Atomic uint32_t steps_used;
static INHERITED _Atomic struct free_list free_lists[MOST_STEPS + 1]; /* By the steps of their blocks. */

void side_heap_start(struct range libc)
{
    libc_code = libc;
    memory = reserve_memory((size_t)(ALL_STEPS + 1) * STEP);
}

void side_heap_set_usable(bool free_arrives)
{
    usable = free_arrives;
}

static void *block_at(uint32_t index)
{
    return load_relaxed(memory) + (size_t)index * STEP;
}

/* A free block holds the index of the next one. */
static _Atomic uint32_t *link_in(void *block)
{
    return block;
}

static void *reuse_block(uint32_t steps)
{
    struct free_list list = free_lists[steps];

    while (list.first) {
        void *block = block_at(list.first);
        const struct free_list rest = {load_relaxed(*link_in(block)), list.changes + 1};

        if (atomic_compare_exchange_weak(&free_lists[steps], &list, rest))
            return block;
    }
    return NULL;
}

/* From this header glibc's malloc_usable_size() takes one word or two, by its release, and either fits. */
static void *add_block(uint32_t steps)
{
    uint32_t used = steps_used;

    do {
        if (used + steps > ALL_STEPS)
            return NULL;
    } while (!atomic_compare_exchange_weak(&steps_used, &used, used + steps));

    size_t *block = block_at(used + 1);
    block[-1] = ((size_t)steps * STEP) | CHUNK_IS_MAPPED | CHUNK_IN_THREAD_ARENA;
    return block;
}

void *side_heap_allocate(size_t size, const void *caller)
{
    if (!usable || !memory || size > (size_t)(MOST_STEPS - 1) * STEP)
        return NULL;
    /* What strdup and the like return may be freed by a library that is bound straight to libc. */
    if (range_contains(libc_code, (uintptr_t)caller))
        return NULL;

    const uint32_t steps = 1 + (uint32_t)(max_u64(size, 1) + STEP - 1) / STEP;
    void *block = reuse_block(steps);
    return block ? block : add_block(steps);
}

void side_heap_free(void *block)
{
    _Atomic struct free_list *free_list = &free_lists[chunk_header(block) / STEP];
    const uint32_t index = (uint32_t)(((char *)block - load_relaxed(memory)) / STEP);
    struct free_list list = *free_list;

    do
        store_relaxed(*link_in(block), list.first);
    while (!atomic_compare_exchange_weak(free_list, &list, ((struct free_list){index, list.changes + 1})));
}

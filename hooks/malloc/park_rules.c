#include "hooks/malloc/park_rules.h"

#include "base/clock.h"
#include "hooks/malloc/blocks.h"
#include "hooks/malloc/chunk.h"
#include "hooks/malloc/discard.h"
#include "hooks/malloc/origins.h"
#include "hooks/malloc/tracking.h"
#include "hooks/mmap/reclaim.h"
#include "hooks/watch/config.h"

#define THREAD_ARENA_STAY_NS SECOND

/* glibc gives a larger block a mapping of its own, whose region no cache keeps past the free. */
enum { LARGEST_HEAP_BLOCK = 32 << 20 };

enum { LEAST_IDLE_TURNS = 16, BYTES_PER_IDLE_TURN = 16 << 10 };

static __thread bool has_freed_registered_block;

/*
 * Under cover we stand in for libfabric's cache, which keeps its regions on freed heap memory. To register no
 * more than it does, so many bytes of such blocks do not give way to other allocations.
 */
uint64_t cached_heap_allowance(void)
{
    return min_u64(hooks_config.largest_parked / 4, LARGEST_HEAP_BLOCK);
}

static uint64_t heap_bytes_allowed(const struct survey *survey)
{
    return SPARE_BYTES + (survey->under_cover ? cached_heap_allowance() : 0);
}

/* A later block above the parked ones would keep their space resident for good. */
uint64_t heap_parking_limit(struct range block, const struct survey *survey)
{
    if (!is_in_glibc_heap(block) || hooks_config.parking == PARK_ALWAYS)
        return UINT64_MAX;
    return max_u64(heap_bytes_allowed(survey), cached_heap_allowance() / 2);
}

/* Only the main heap can be seen to shrink. */
bool heap_has_not_shrunk_since(struct range block, uint64_t since_ns)
{
    return !(chunk_header((void *)block.start) & CHUNK_IN_THREAD_ARENA) &&
           block_last_shrank_heap_ns() < since_ns;
}

/* A new block in its place would have no resident page. */
bool block_is_large_mapping(struct range block)
{
    return range_size(block) >= LARGE_BLOCK && is_mapped_chunk((void *)block.start);
}

bool entries_allow_parking(const struct survey *survey)
{
    if (!survey->inside || survey->held)
        return false;
    if (hooks_config.parking == PARK_ALWAYS)
        return true;
    /*
     * rxm closes a key of its own once the peer has acknowledged the message, unless something has gone
     * wrong.
     */
    if (survey->layer_key && hooks_config.trouble_seen())
        return false;
    return !survey->exposed && !survey->revoking;
}

/*
 * glibc's calloc itself zeroes a block from its heap, and pinned pages are resident already. But a sparse
 * table would keep those of a mapping for good.
 */
bool block_is_cheap_to_zero(struct range block, const struct survey *survey)
{
    if (block_is_large_mapping(block) && hooks_config.parking != PARK_ALWAYS)
        return false;
    return is_in_glibc_heap(block) || range_size(block) - survey->widest <= 2 * sys_page_size();
}

/* The free of a small block may go unseen. Under cover, libfabric's cache would keep a heap's pages too. */
bool block_may_be_wasted(struct range block, const struct survey *survey)
{
    if (range_size(block) < LARGE_BLOCK || hooks_config.observe)
        return false;
    return is_mapped_chunk((void *)block.start) || !survey->under_cover;
}

/* A block has no origin if it is small, or comes from realloc. */
enum taker taker_learn(struct range block)
{
    if (hooks_config.parking == PARK_ALWAYS || hooks_config.observe)
        return TAKER_ANY;
    has_freed_registered_block = true;

    const uint64_t origin = blocks_origin(block);
    if (origin == NO_ORIGIN)
        return TAKER_REGISTERING_THREAD;
    origin_note_registering(origin);
    return TAKER_REGISTERING_ORIGIN;
}

bool taker_admits(enum taker taker, uint64_t origin)
{
    if (taker == TAKER_REGISTERING_ORIGIN)
        return origin_is_registering(origin);
    return taker == TAKER_ANY || has_freed_registered_block;
}

/*
 * A block can go round in a loop that never registers it, and each turn costs several times a malloc and a
 * free. That ends once those turns have cost about as much as registering it again would.
 */
bool block_is_worth_another_turn(struct range block, uint32_t idle_turns)
{
    return idle_turns < LEAST_IDLE_TURNS + range_size(block) / BYTES_PER_IDLE_TURN;
}

/*
 * glibc gives back only the top of a heap, so a block there keeps all the free space below it resident. A
 * thread's arena is a chain of heaps, and the earlier ones cannot be seen from here. So a block in one goes
 * back now and then.
 */
bool block_may_hold_up_heap(struct range block, const struct survey *survey, uint64_t now_ns)
{
    const void *start = (void *)block.start;

    if (!is_in_glibc_heap(block))
        return false;
    if ((chunk_header(start) & CHUNK_IN_THREAD_ARENA) && now_ns > survey->newest_ns + THREAD_ARENA_STAY_NS)
        return true;
    return heap_free_bytes_below(start) > heap_bytes_allowed(survey);
}

#include "hooks/malloc/blocks.h"

#include "base/assert.h"
#include "base/fork.h"
#include "base/syscall.h"
#include "hooks/malloc/tracking.h"
#include "hooks/watch/next.h"
#include "hooks/watch/selftest.h"

/*
 * A block's order is the logarithm of its size, rounded down. Two live blocks of order n cannot start in the
 * same aligned cell of 2^n bytes, so the order and the cell identify a block, and their hash picks its slot.
 */
enum { SLOT_BITS = 12, FIRST_ORDER = 16, LAST_ORDER = 47 };
_Static_assert(LARGE_BLOCK == 1 << FIRST_ORDER, "the smallest order is that of a large block");

enum { MISSES_BEFORE_WINDOW = 3 };
/* From its second miss, a block of up to this many times the request is registered whole. */
enum { WHOLE_BLOCK_FACTOR = 4 };
/* Widening may pin this many untouched bytes divided by the misses, or the request's size if larger. */
enum { UNTOUCHED_ALLOWANCE = 2 << 20 };
enum { PAGES_PER_MINCORE = 256 };

/* Slots are written with no lock, and blocks may collide on one. */
struct slot {
    _Atomic uintptr_t start;
    /* This is the size xor the hash of `start`, so that one block's start never fits another's size. */
    _Atomic uint64_t sealed_size;
    _Atomic uintptr_t window_start, window_end; /* The window is what the last misses have covered. */
    _Atomic uint32_t misses;
};

static INHERITED struct slot slots[1 << SLOT_BITS];
static INHERITED _Atomic uint64_t orders_used; /* It has a bit for each order. */

static uint32_t order_of(struct range block)
{
    return log2_floor(range_size(block));
}

static struct slot *slot_at(uint32_t order, uintptr_t cell)
{
    const uint64_t hash = hash_u64(cell + ((uint64_t)order << 48));

    return &slots[hash >> (64 - SLOT_BITS)];
}

static struct slot *slot_of(struct range block)
{
    const uint32_t order = order_of(block);

    return slot_at(order, block.start >> order);
}

static struct range block_in(const struct slot *slot)
{
    const uintptr_t start = load_relaxed(slot->start);
    const size_t size = load_relaxed(slot->sealed_size) ^ hash_u64(start);

    return (struct range){start, start + size};
}

void blocks_add(struct range block)
{
    struct slot *slot = slot_of(block);
    const uint64_t order_bit = UINT64_C(1) << order_of(block);

    ASSERT(range_size(block) >= LARGE_BLOCK);
    if (!(load_relaxed(orders_used) & order_bit))
        orders_used |= order_bit;
    store_relaxed(slot->start, block.start);
    store_relaxed(slot->sealed_size, range_size(block) ^ hash_u64(block.start));
    store_relaxed(slot->window_end, 0);
    store_relaxed(slot->misses, 0);
}

void blocks_drop(struct range block)
{
    if (range_size(block) < LARGE_BLOCK)
        return;

    struct slot *slot = slot_of(block);
    if (load_relaxed(slot->start) == block.start)
        store_relaxed(slot->start, 0);
}

void blocks_expect_growth(struct range block)
{
    if (range_size(block) >= LARGE_BLOCK)
        store_relaxed(slot_of(block)->misses, 1);
}

/* Finds the block that covers the range. Returns its slot, or NULL. */
static struct slot *find_block(struct range range, struct range *block)
{
    for (uint32_t order = FIRST_ORDER; order <= LAST_ORDER; order++) {
        if (!(load_relaxed(orders_used) & (UINT64_C(1) << order)))
            continue;
        /* A block is less than two cells long, so it starts in the range's cell or one of the two before. */
        for (uintptr_t cells_back = 0; cells_back <= 2; cells_back++) {
            struct slot *slot = slot_at(order, (range.start >> order) - cells_back);

            *block = block_in(slot);
            if (block->start && order_of(*block) == order && range_covers(*block, range))
                return slot;
        }
    }
    return NULL;
}

/* Whether more than `allowance` bytes of the range are not resident. It is true if that cannot be told. */
static bool untouched_exceeds(struct range range, size_t allowance)
{
    const size_t page_size = sys_page_size();
    struct range pages = range_round(range.start, range_size(range), page_size);
    unsigned char resident[PAGES_PER_MINCORE] = {0};
    size_t untouched = 0;

    while (pages.start < pages.end && untouched <= allowance) {
        const size_t count = min_u64(range_size(pages) / page_size, PAGES_PER_MINCORE);

        if (SYS(mincore, pages.start, count * page_size, resident) != 0)
            return true;
        for (size_t i = 0; i < count; i++)
            if (!(resident[i] & 1))
                untouched += page_size;
        pages.start += count * page_size;
    }
    return untouched > allowance;
}

/*
 * Returns a range that doubles what the window covers. If the misses are moving through the block, it lies
 * ahead of them. Otherwise it is the aligned part of the block that holds this miss.
 */
static struct range double_window(struct range block, struct range window, struct range miss)
{
    const size_t step = max_u64(range_size(window), range_size(miss));
    const bool moving_up = miss.start <= window.end && miss.end > window.end;
    const bool moving_down = miss.end >= window.start && miss.start < window.start;

    if (moving_up)
        return (struct range){miss.start, min_u64(miss.start + step, block.end)};
    if (moving_down)
        return (struct range){miss.end - min_u64(step, miss.end - block.start), miss.end};

    const size_t size = min_u64(2 * step, range_size(block));
    const uintptr_t start = block.start + (miss.start - block.start) / size * size;
    return range_hull(miss, (struct range){start, min_u64(start + size, block.end)});
}

/* `misses` counts those in the block, this one included. */
static struct range propose_range(struct range block, struct range window, struct range miss, uint32_t misses)
{
    if (misses > 1 && range_size(block) / WHOLE_BLOCK_FACTOR <= range_size(miss))
        return block;
    if (misses >= MISSES_BEFORE_WINDOW)
        return double_window(block, window, miss);
    return miss;
}

static bool is_affordable(struct range wider, struct range miss, uint32_t misses, size_t limit)
{
    /* The request's own pages are about to become resident anyway, so they come on top of the allowance. */
    const size_t allowance = range_size(miss) + max_u64(range_size(miss), UNTOUCHED_ALLOWANCE / misses);

    return range_size(wider) <= limit && !untouched_exceeds(wider, allowance);
}

/* The window grows while each registration touches it, and otherwise starts again. */
static void update_window(struct slot *slot, struct range window, struct range registered)
{
    if (registered.start <= window.end && window.start <= registered.end)
        window = range_hull(window, registered);
    else
        window = registered;
    store_relaxed(slot->window_start, window.start);
    store_relaxed(slot->window_end, window.end);
}

struct range blocks_widen(struct range range, size_t limit, bool for_peers)
{
    struct range block;

    if (!selftest_sees_free())
        return range;
    /* Other allocators can free a block unseen, so their extents are not safe to open to peers. */
    if (for_peers && !next_allocator.is_glibc)
        return range;

    struct slot *slot = find_block(range, &block);
    if (!slot)
        return range;

    const uint32_t misses = load_relaxed(slot->misses) + 1;
    struct range window = {load_relaxed(slot->window_start), load_relaxed(slot->window_end)};
    if (window.start >= window.end || !range_covers(block, window))
        window = range;

    struct range wider = propose_range(block, window, range, misses);
    if (range_size(wider) > range_size(range) && !is_affordable(wider, range, misses, limit))
        wider = range;
    update_window(slot, window, wider);
    store_relaxed(slot->misses, misses);
    return wider;
}

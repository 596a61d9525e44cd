#include "hooks/malloc/blocks.h"

#include "base/assert.h"
#include "base/fork.h"
#include "hooks/malloc/origins.h"
#include "hooks/malloc/tracking.h"
#include "hooks/watch/next.h"
#include "hooks/watch/pagemap.h"
#include "hooks/watch/selftest.h"

/*
 * A block's order is the logarithm of its size, rounded down. Two live blocks of order n cannot start in the
 * same aligned cell of 2^n bytes, so the order and the cell identify a block, and their hash picks its slot.
 */
enum { SLOT_BITS = 12, FIRST_ORDER = 16, LAST_ORDER = 47 };
_Static_assert(LARGE_BLOCK == 1 << FIRST_ORDER, "the smallest order is that of a large block");

/*
 * A block is widened once its misses have cost as much as one registration of all of it would, so widening at
 * most doubles their cost. A miss costs its own bytes, and the call itself about as much as these.
 */
enum { BYTES_PER_CALL = 128 << 10 };
/* If a block keeps losing its wide entry, only bytes count after this many widenings. */
enum { EAGER_WIDENINGS = 3 };

/* Slots are written with no lock, and blocks may collide on one. */
struct slot {
    _Atomic uintptr_t start;
    /* This is the size xor the hash of `start`, so that one block's start never fits another's size. */
    _Atomic uint64_t sealed_size;
    _Atomic uint64_t cost; /* That of the misses since the block was last widened, in bytes. */
    _Atomic uint64_t origin;
    _Atomic uint32_t widenings;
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

void blocks_add(struct range block, uint64_t origin)
{
    struct slot *slot = slot_of(block);
    const uint64_t order_bit = UINT64_C(1) << order_of(block);

    ASSERT(range_size(block) >= LARGE_BLOCK);
    if (!(load_relaxed(orders_used) & order_bit))
        orders_used |= order_bit;
    store_relaxed(slot->start, block.start);
    store_relaxed(slot->sealed_size, range_size(block) ^ hash_u64(block.start));
    store_relaxed(slot->cost, 0);
    store_relaxed(slot->widenings, 0);
    store_relaxed(slot->origin, origin);
}

uint64_t blocks_origin(struct range block)
{
    const struct slot *slot = slot_of(block);

    return load_relaxed(slot->start) == block.start ? load_relaxed(slot->origin) : NO_ORIGIN;
}

void blocks_drop(struct range block)
{
    if (range_size(block) < LARGE_BLOCK)
        return;

    struct slot *slot = slot_of(block);
    if (load_relaxed(slot->start) == block.start)
        store_relaxed(slot->start, 0);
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

struct range blocks_widen(struct range range, size_t limit, bool for_peers)
{
    struct range block;

    if (!selftest_sees_free())
        return range;
    /* Other allocators can free a block unseen, so their extents are not safe to open to peers. */
    if (for_peers && !next_allocator.is_glibc)
        return range;

    struct slot *slot = find_block(range, &block);
    if (!slot || range_size(block) > limit)
        return range;

    const uint64_t earlier_cost = load_relaxed(slot->cost);
    const uint32_t widenings = load_relaxed(slot->widenings);
    const uint64_t cost =
        earlier_cost + range_size(range) + (widenings < EAGER_WIDENINGS ? BYTES_PER_CALL : 0);
    if (!earlier_cost || cost < range_size(block)) {
        store_relaxed(slot->cost, cost);
        return range;
    }
    store_relaxed(slot->cost, 0);
    store_relaxed(slot->widenings, widenings + 1);
    /* Pinning a page that the program has not written to would make it resident. */
    return pagemap_grow_over_resident(range, block);
}

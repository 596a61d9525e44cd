/*
 * The extents of large malloc blocks, and how much of one a miss should register.
 *
 * Two live blocks of at least 2^n bytes cannot start in the same 2^n-byte cell, so order and cell name a
 * slot. Slots are written with plain stores and may collide: a block that is forgotten is merely not widened.
 */
#include "hooks/internal.h"

enum { SLOTS = 1 << 12, FIRST_ORDER = 16, LAST_ORDER = 47 };
enum { MISSES_BEFORE_WIDENING = 3, SMALL_MULTIPLE = 4, PAGES_PER_LOOK = 256 };
enum { UNTOUCHED_ALLOWANCE = 2 << 20 };

struct slot {
    _Atomic uintptr_t start;
    _Atomic uint64_t sealed_size; /* mixed with `start`, so that halves of two blocks make no valid pair */
    _Atomic uintptr_t window_start, window_end; /* what the last misses covered */
    _Atomic uint32_t misses;
};

static struct slot slots[SLOTS];
static _Atomic uint64_t orders_used;

_Static_assert(LARGE_BLOCK == 1 << FIRST_ORDER, "the smallest order is that of a large block");

static struct slot *slot_at(uint32_t order, uintptr_t cell)
{
    return &slots[scramble(cell + ((uint64_t)order << 48)) >> 52];
}

static struct slot *slot_of(struct range block)
{
    const uint32_t order = log2_of(range_size(block));
    return slot_at(order, block.start >> order);
}

void blocks_add(struct range block)
{
    struct slot *slot = slot_of(block);
    const uint64_t order_bit = UINT64_C(1) << log2_of(range_size(block));

    if (!(peek(orders_used) & order_bit))
        orders_used |= order_bit;
    poke(slot->start, block.start);
    poke(slot->sealed_size, range_size(block) ^ scramble(block.start));
    poke(slot->window_end, 0);
    poke(slot->misses, 0);
}

void blocks_drop(struct range block)
{
    struct slot *slot = slot_of(block);
    if (range_size(block) >= LARGE_BLOCK && peek(slot->start) == block.start)
        poke(slot->start, 0);
}

void blocks_expect_growth(struct range block)
{
    if (range_size(block) >= LARGE_BLOCK)
        poke(slot_of(block)->misses, 1);
}

static struct slot *find(struct range range, struct range *block)
{
    for (uint32_t order = FIRST_ORDER; order <= LAST_ORDER; order++) {
        for (uintptr_t back = 0; (peek(orders_used) >> order & 1) && back <= 2; back++) {
            struct slot *slot = slot_at(order, (range.start >> order) - back);
            const uintptr_t start = peek(slot->start);
            *block = (struct range){start, start + (peek(slot->sealed_size) ^ scramble(start))};
            if (start && log2_of(range_size(*block)) == order && range_covers(*block, range))
                return slot;
        }
    }
    return NULL;
}

/* Stops counting once past `enough`. */
static size_t untouched_bytes(struct range range, size_t enough)
{
    const size_t page = sys_page_size();
    unsigned char resident[PAGES_PER_LOOK] = {0};
    size_t untouched = 0;

    range = range_round(range.start, range_size(range), page);
    while (range.start < range.end && untouched <= enough) {
        const size_t pages = smaller(range_size(range) / page, PAGES_PER_LOOK);
        if (SYS(mincore, range.start, pages * page, resident) != 0)
            return SIZE_MAX;
        for (size_t i = 0; i < pages; i++)
            untouched += resident[i] & 1 ? 0 : page;
        range.start += pages * page;
    }
    return untouched;
}

/* Doubles what the last misses covered: onwards if they are moving through the block, else around this one.
 */
static struct range next_window(struct range block, struct range last, struct range range)
{
    const size_t step = larger(range_size(last), range_size(range)),
                 size = smaller(2 * step, range_size(block));
    const uintptr_t start = block.start + (range.start - block.start) / size * size;

    if (range.start <= last.end && range.end > last.end)
        return (struct range){range.start, smaller(range.start + step, block.end)};
    if (range.end >= last.start && range.start < last.start)
        return (struct range){range.end - smaller(step, range.end - block.start), range.end};
    return range_hull(range, (struct range){start, smaller(start + size, block.end)});
}

struct range hooks_widen(struct range range, size_t limit, bool for_peers)
{
    struct range block, wider = range;
    /* Other allocators have ways to free that we do not see, so their extents are not sure enough to show
     * peers. */
    struct slot *slot =
        hooks_see_free() && (next_allocator.is_glibc || !for_peers) ? find(range, &block) : NULL;

    if (!slot)
        return range;

    struct range last = {peek(slot->window_start), peek(slot->window_end)};
    const uint32_t misses = peek(slot->misses) + 1;
    if (last.start >= last.end || !range_covers(block, last))
        last = range;
    if (misses > 1 && range_size(block) / SMALL_MULTIPLE <= range_size(range))
        wider = block;
    else if (misses >= MISSES_BEFORE_WIDENING)
        wider = next_window(block, last, range);

    /* The request's own pages are about to become resident anyway. */
    const size_t allowance = range_size(range) + larger(range_size(range), UNTOUCHED_ALLOWANCE / misses);
    if (range_size(wider) > range_size(range) &&
        (range_size(wider) > limit || untouched_bytes(wider, allowance) > allowance))
        wider = range;
    last = wider.start <= last.end && last.start <= wider.end ? range_hull(last, wider) : wider;
    poke(slot->window_start, last.start);
    poke(slot->window_end, last.end);
    poke(slot->misses, misses);
    return wider;
}

#include "cache/core/filter.h"

#include "base/reserve.h"
#include "base/syscall.h"
#include "cache/core/fine_filter.h"
#include "cache/core/mutex.h"

#include <sys/mman.h>

/* A count that reaches this stays there. */
enum { SATURATED = UINT32_MAX >> COUNT_SHIFT };
/* The fine filter lies behind the other, so that both are cleared or neither is. */
enum { BYTES = FILTER_SIZE * sizeof *tables.filter + FINE_FILTER_SIZE * sizeof *tables.fine_filter };

bool filter_start(void)
{
    tables.filter = reserve_memory(BYTES);
    if (!tables.filter)
        return false;
    tables.fine_filter = (void *)(tables.filter + FILTER_SIZE);
    return true;
}

void filter_clear(void)
{
    /* Should this fail, the counts stay too high, which only costs time. */
    SYS(madvise, tables.filter, BYTES, MADV_DONTNEED);
}

static uint32_t make_cell(uint32_t count, struct range gap)
{
    return (uint32_t)(count << COUNT_SHIFT | (GRANULE - gap.end) / GAP_UNIT << GAP_BITS |
                      gap.start / GAP_UNIT);
}

/*
 * Takes `used` out of the cell's gap, and returns the larger part that is left. Both are offsets in a
 * granule.
 */
static struct range narrow_gap(uint32_t cell, struct range used)
{
    struct range gap = {gap_start(cell), gap_end(cell)};

    used = range_round(used.start, range_size(used), GAP_UNIT);
    const uint64_t left_below = used.start - min_u64(used.start, gap.start);
    const uint64_t left_above = gap.end - min_u64(gap.end, used.end);

    if (left_below > left_above)
        gap.end = min_u64(gap.end, used.start);
    else
        gap.start = max_u64(gap.start, used.end);
    return gap;
}

static uint64_t granules_in(struct range range)
{
    return (range.end - 1) / GRANULE - range.start / GRANULE + 1;
}

void filter_add(struct range range)
{
    const struct range no_gap = {GRANULE, GRANULE};
    const uint64_t granules = granules_in(range);
    const bool wraps = granules > FILTER_SIZE;

    ASSERT_TABLE_LOCKED();
    for (uint64_t i = 0; i < min_u64(granules, FILTER_SIZE); i++) {
        const uintptr_t base = (range.start / GRANULE + i) * GRANULE;

        fine_filter_forget(base);

        const uint32_t cell = load_relaxed(*filter_cell(base));
        const uint32_t count = (uint32_t)min_u64((cell >> COUNT_SHIFT) + 1, SATURATED);
        struct range gap = no_gap;

        if (i == 0 || i + 1 == granules) {
            struct range used = {0, min_u64(range.end - base, GRANULE)};

            if (i == 0 && !wraps)
                used.start = range.start - base;
            gap = narrow_gap(cell, used);
        }
        store_relaxed(*filter_cell(base), make_cell(count, gap));
    }
}

/* A gap widens again only when the last entry has left its granule. */
void filter_remove(struct range range)
{
    const uint64_t granules = min_u64(granules_in(range), FILTER_SIZE);

    ASSERT_TABLE_LOCKED();
    for (uint64_t i = 0; i < granules; i++) {
        const uintptr_t base = (range.start / GRANULE + i) * GRANULE;

        fine_filter_forget(base);

        _Atomic uint32_t *place = filter_cell(base);
        const uint32_t cell = load_relaxed(*place);
        const uint32_t count = cell >> COUNT_SHIFT;

        ASSERT(count > 0);
        if (count == 1)
            store_relaxed(*place, 0);
        else if (count != SATURATED)
            store_relaxed(*place, cell - (1U << COUNT_SHIFT));
    }
}

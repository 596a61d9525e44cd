/*
 * How the table learns that pages are going away. Unless a function says otherwise it may run in any hook and
 * in a signal handler: it allocates nothing, calls no back end and waits for nobody.
 */
#ifndef CACHE_CHANGE_H
#define CACHE_CHANGE_H

#include "cache/lease.h"

/*
 * The filter has a cell for each granule of the address space, which wraps around it. A cell is 0 if no entry
 * lies there. Otherwise it counts them, and gives one gap that they all leave, by its distances from the
 * granule's two ends: the blocks between registered ones are the likeliest to be freed.
 */
enum { GRANULE = 1 << 12, FILTER_SIZE = 1 << 22, GAP_UNIT = 16, GAP_BITS = 9, COUNT_SHIFT = 2 * GAP_BITS };

ALWAYS_INLINE _Atomic uint32_t *filter_cell(uintptr_t address)
{
    return &layout.filter[address / GRANULE % FILTER_SIZE];
}

ALWAYS_INLINE uint32_t gap_start(uint32_t cell)
{
    return cell % (1 << GAP_BITS) * GAP_UNIT;
}

ALWAYS_INLINE uint32_t gap_end(uint32_t cell)
{
    return GRANULE - gap_start(cell >> GAP_BITS);
}

/* For a range within one granule. */
ALWAYS_INLINE bool granule_clear(uintptr_t start, uintptr_t end)
{
    const uint32_t cell = peek(*filter_cell(start));
    return !cell || (start % GRANULE >= gap_start(cell) && (end - 1) % GRANULE < gap_end(cell));
}

/* True only if no entry lies on the range. It looks at every granule, so the range should be short. */
ALWAYS_INLINE bool cache_surely_clear(struct range range)
{
    for (uintptr_t border; unlikely((border = range.start | (GRANULE - 1)) < range.end - 1);
         range.start = border + 1)
        if (!granule_clear(range.start, border + 1))
            return false;
    return granule_clear(range.start, range.end);
}

enum { SHORT_RANGE = 32 * GRANULE };

/* Whether an entry, even a pending or a dead one, may overlap the range. */
bool cache_may_overlap(struct range range);

/* False in a forked child that has not used the table yet. */
static inline bool cache_alive(void)
{
    return ephemeral.life == LIFE_READY;
}

/* Once this returns, no entry that overlaps the range now is served again. */
void cache_invalidate(struct range range, enum cause cause);

/* Nothing that overlaps the range is inserted between these two. Call cache_invalidate() after the first. */
uint32_t cache_change_begin(struct range range);
void cache_change_end(uint32_t change);

/* Around the reading of an event whose thread runs on before we know the range: hits and misses wait. */
void cache_events_begin(void);
void cache_events_end(void);

struct survey {
    bool inside;        /* a live entry lies mostly within the block */
    bool held;          /* an entry on it is in use, or pending */
    bool exposed;       /* one has rights that must not reach the block's next contents */
    bool revoking;      /* a dead one has a remotely writable key that the program believes closed */
    uint64_t newest_ns; /* when the last live one was registered */
};

/* These two take the lock, so they are for the allocator's hooks only. */
struct survey cache_survey(struct range range);
/* After cache_invalidate(): the block goes to free_block() once the dead entries on it are closed. */
void cache_withhold(struct range block);

/* Takes the lock. Ends the idle entries on a block that have not been hit since cache_survey() saw them. */
void cache_drop_unreferenced(struct range block);

void cache_wake_reaper(void);

#endif

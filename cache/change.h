/*
 * How the table learns that pages are going away. Unless a function says otherwise it may run in any hook and
 * in a signal handler: it allocates nothing, calls no back end and waits for nobody.
 */
#ifndef CACHE_CHANGE_H
#define CACHE_CHANGE_H

#include "cache/lease.h"

/* The filter counts the entries on each granule of the address space, which wraps around it. */
enum { FILTER_SHIFT = 12, FILTER_SIZE = 1 << 22 };

ALWAYS_INLINE _Atomic uint16_t *filter_cell(uintptr_t address)
{
    return &layout.filter[(address >> FILTER_SHIFT) % FILTER_SIZE];
}

/* True only if no entry lies on a range of at most one granule's length. */
ALWAYS_INLINE bool cache_surely_clear(struct range range)
{
    return !(peek(*filter_cell(range.start)) | peek(*filter_cell(range.end - 1)));
}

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

void cache_wake_reaper(void);

#endif

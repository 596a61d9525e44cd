/*
 * Where the table's arrays are, and the arithmetic on them that the inline hit and the inline check in free()
 * need. All of it takes no lock and may be used anywhere. Only cache/ writes to these variables.
 */
#ifndef CACHE_TABLES_H
#define CACHE_TABLES_H

#include "cache/types.h"

/* cache_start() sets these once. Only `hint_count` and `first_handle` change later. */
struct tables {
    _Alignas(64) struct entry *entries; /* Index 0 stands for no entry, and never allows a hit. */
    _Atomic uint64_t *hints;            /* Guesses from a request's hash to an entry. They may be stale. */
    _Atomic uint64_t hint_count;        /* A power of two. */
    _Atomic uintptr_t first_handle;
    _Atomic uint32_t *filter;
    _Atomic uint64_t *fine_filter;
};

enum cache_life { LIFE_NONE, LIFE_STARTING, LIFE_READY };
enum { SERVING = 1, DIVERTED = 2 };

/* A forked child finds zeroes here, so it gets no hit until it has rebuilt the table. */
struct cache_status {
    /*
     * It is SERVING while hits are allowed. Each invalidation that is announced but not applied adds
     * DIVERTED.
     */
    _Alignas(64) _Atomic uint32_t serving;
    _Atomic uint32_t life; /* enum cache_life */
};

extern HIDDEN struct tables tables;
extern HIDDEN struct cache_status cache_status;
/* How many entries have ever entered the tree, in this process and before its fork. */
extern HIDDEN _Atomic uint64_t tree_insertions;

/* False before cache_start(), and in a forked child that has not used the table yet. */
static inline bool cache_is_running(void)
{
    return cache_status.life == LIFE_READY;
}

ALWAYS_INLINE bool cache_is_serving(void)
{
    /*
     * This pairs with each subtraction of DIVERTED, so the entries that were invalidated meanwhile are seen.
     */
    return atomic_load_explicit(&cache_status.serving, memory_order_acquire) == SERVING;
}

/* Reads a field that is not changing, or whose old value would do. The compiler can then use it in place. */
#define SETTLED(type, field) (*(const type *)&(field))

#define HINT_MULTIPLIER UINT64_C(0x5a79e3779b97f4a7)

/*
 * The place of a request's first hint. The others are at this place xor 1, 2 and 3. The multiplier steps by
 * the golden ratio for each page, so the buffers of a pool spread evenly, where a random hash would make some
 * collide.
 */
ALWAYS_INLINE uint32_t hint_place(uintptr_t salt, uint32_t rights, uintptr_t start, size_t size, uint64_t key)
{
    const uint64_t hash = (start + 8 * size + salt + (rights << 8) + (key << 12)) * HINT_MULTIPLIER;

    return (uint32_t)((hash >> 32) * load_relaxed(tables.hint_count) >> 32);
}

/*
 * A hint's low half is an entry's distance in bytes from the first. Its high half is the handle's distance in
 * words from the first handle that was seen, which reaches far enough for most. The handle is read next, and
 * in a large table it and the entry would otherwise be fetched from memory one after the other.
 */
ALWAYS_INLINE struct entry *hinted_entry(uint64_t hint)
{
    return (struct entry *)((char *)tables.entries + (uint32_t)hint);
}

ALWAYS_INLINE const void *hinted_handle(uint64_t hint)
{
    return (const void *)(load_relaxed(tables.first_handle) + (uintptr_t)((int64_t)hint >> 32) * 8);
}

_Static_assert(sizeof(struct entry) * MAX_ENTRIES <= UINT32_MAX, "a hint reaches every entry");

/*
 * The filter has a cell for each granule of the address space, which wraps around it. A cell is 0 if no entry
 * lies there. Otherwise it holds the number of entries and one gap that all of them leave, because the blocks
 * between registered ones are the likeliest to be freed. The gap is given by its distance from each end of
 * the granule:
 *
 *     | count, 13 bits | HAS_FINE_WORDS | distance from the end, 9 bits | distance from the start, 9 bits |
 */
enum { GRANULE = 1 << 12, FILTER_SIZE = 1 << 22, GAP_UNIT = 16, GAP_BITS = 9 };
enum { HAS_FINE_WORDS = 1 << 2 * GAP_BITS, COUNT_SHIFT = 2 * GAP_BITS + 1 };

ALWAYS_INLINE _Atomic uint32_t *filter_cell(uintptr_t address)
{
    return &tables.filter[address / GRANULE % FILTER_SIZE];
}

ALWAYS_INLINE uint32_t gap_start(uint32_t cell)
{
    return cell % (1 << GAP_BITS) * GAP_UNIT;
}

ALWAYS_INLINE uint32_t gap_end(uint32_t cell)
{
    return GRANULE - gap_start(cell >> GAP_BITS);
}

/* True only if no entry lies on the range, which must be within one granule. */
ALWAYS_INLINE bool granule_clear(uintptr_t start, uintptr_t end)
{
    const uint32_t cell = load_relaxed(*filter_cell(start));

    return !cell || (start % GRANULE >= gap_start(cell) && (end - 1) % GRANULE < gap_end(cell));
}

#endif

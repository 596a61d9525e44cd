/* Three ways to an entry that are faster than the tree: by a request's hash, by page and by key. */
#include "cache/table.h"

#include <string.h>
#include <sys/mman.h>

enum { FEWEST_HINTS = 1 << 14, MOST_HINTS = 1 << 24, HINTS_PER_ENTRY = 4, FEWEST_BUCKETS = 1 << 10 };

static uint32_t *buckets; /* chains of the entries whose keys the program chose */
static uint32_t bucket_count = FEWEST_BUCKETS, keyed_count;
static uint32_t most_hints = FEWEST_HINTS;

bool index_start(void)
{
    while (most_hints < MOST_HINTS && most_hints < (uint64_t)table.config.capacity * HINTS_PER_ENTRY)
        most_hints *= 2;
    layout.hints = sys_reserve_aligned(most_hints * sizeof *layout.hints);
    layout.filter = sys_reserve(FILTER_SIZE * sizeof *layout.filter);
    buckets = sys_reserve((table.config.capacity + FEWEST_BUCKETS) * sizeof *buckets);
    poke(layout.hint_shift, 64 - (uint32_t)__builtin_ctz(FEWEST_HINTS));
    return layout.hints && layout.filter && buckets;
}

void index_clear(void)
{
    /* Should this fail, the counts stay too high, which only costs time. */
    SYS(madvise, layout.filter, FILTER_SIZE * sizeof *layout.filter, MADV_DONTNEED);
    memset(buckets, 0, bucket_count * sizeof *buckets);
    keyed_count = 0;
}

static uint64_t hint_count(void)
{
    return UINT64_C(1) << (64 - peek(layout.hint_shift));
}

static bool hint_is_spent(uint64_t hint, const struct entry *successor)
{
    return hint_index(hint) == index_of(successor) || !entry_live(entry_at(hint_index(hint)));
}

/* The hint that was in the place moves to a spent one nearby, or else over any of those. */
void index_hint(uint32_t place, const struct entry *entry)
{
    const uint64_t displaced = peek(layout.hints[place]), line = ((uintptr_t)peek(entry->handle) + 16) / 64;
    uint32_t way = 1;

    poke(layout.hints[place], line << INDEX_BITS | index_of(entry));
    if (hint_is_spent(displaced, entry))
        return;
    while (way < HINT_WAYS && !hint_is_spent(peek(layout.hints[place ^ way]), entry))
        way++;
    poke(layout.hints[place ^ (way < HINT_WAYS ? way : 1 + displaced % (HINT_WAYS - 1))], displaced);
}

/* The hints for slices are lost, and are learnt again from the tree. */
static void double_hints(void)
{
    const uint64_t count = hint_count();

    for (uint64_t i = 0; i < count; i++)
        poke(layout.hints[i], 0);
    layout.hint_shift--;
    for (uint32_t index = 1; index <= table.high; index++) {
        const struct entry *entry = entry_at(index);
        if (entry_live(entry))
            index_hint(hint_place(space_of(entry)->salt, peek(entry->kind), peek(entry->start),
                                  range_size(entry_range(entry)), peek(entry->key)),
                       entry);
    }
    if (2 * count * sizeof *layout.hints >= HUGE_PAGE)
        sys_make_huge(layout.hints, 2 * count * sizeof *layout.hints);
}

/* Takes the bytes from `from` to `to` out of a cell's gap, which keeps the larger part that is left. */
static uint32_t narrow_gap(uint32_t cell, uintptr_t from, uintptr_t to)
{
    uint64_t low = gap_start(cell), high = gap_end(cell);

    from = from / GAP_UNIT * GAP_UNIT;
    to = (to + GAP_UNIT - 1) / GAP_UNIT * GAP_UNIT;
    if (from - smaller(from, low) > high - smaller(high, to))
        high = smaller(high, from);
    else
        low = larger(low, to);
    return (uint32_t)(cell >> COUNT_SHIFT << COUNT_SHIFT | (GRANULE - high) / GAP_UNIT << GAP_BITS |
                      low / GAP_UNIT);
}

/* A count that reaches the top stays there. A gap widens again only when the last entry has left its granule.
 */
static void count_granules(struct range range, bool adding)
{
    const uint64_t granules = (range.end - 1) / GRANULE - range.start / GRANULE + 1;
    const bool wraps = granules > FILTER_SIZE;

    for (uint64_t i = 0; i < smaller(granules, FILTER_SIZE); i++) {
        const uintptr_t base = (range.start / GRANULE + i) * GRANULE;
        const uint32_t cell = peek(*filter_cell(base)), count = cell >> COUNT_SHIFT;
        const uint32_t step = count == UINT32_MAX >> COUNT_SHIFT ? 0 : 1U << COUNT_SHIFT;
        if (adding && i && i + 1 < granules)
            poke(*filter_cell(base),
                 (cell >> COUNT_SHIFT << COUNT_SHIFT | GRANULE / GAP_UNIT) + step); /* no gap is left */
        else if (adding)
            poke(*filter_cell(base),
                 narrow_gap(cell, i || wraps ? 0 : range.start - base, smaller(range.end - base, GRANULE)) +
                     step);
        else
            poke(*filter_cell(base), count == 1 ? 0 : cell - step);
    }
}

static uint32_t *bucket_of(const void *domain, uint64_t key)
{
    return &buckets[(scramble(key + scramble((uintptr_t)domain)) >> 32) & (bucket_count - 1)];
}

static void chain(struct entry *entry)
{
    uint32_t *bucket = bucket_of(space_of(entry)->domain, peek(entry->key));
    entry->next_keyed = *bucket;
    *bucket = index_of(entry);
}

static void double_buckets(void)
{
    bucket_count *= 2;
    for (uint32_t old = 0; old < bucket_count / 2; old++) {
        uint32_t index = buckets[old];
        buckets[old] = 0;
        while (index) {
            struct entry *entry = entry_at(index);
            index = entry->next_keyed;
            chain(entry);
        }
    }
}

void index_add(struct entry *entry)
{
    if (hint_count() < smaller(most_hints, (uint64_t)table.entries * HINTS_PER_ENTRY))
        double_hints();
    count_granules(entry_range(entry), true);
    if (!space_of(entry)->keyed)
        return;
    if (++keyed_count > 2 * bucket_count)
        double_buckets();
    chain(entry);
}

void index_drop(struct entry *entry)
{
    count_granules(entry_range(entry), false);
    if (!space_of(entry)->keyed)
        return;
    uint32_t *link = bucket_of(space_of(entry)->domain, peek(entry->key));
    while (*link != index_of(entry))
        link = &entry_at(*link)->next_keyed;
    *link = entry->next_keyed;
    keyed_count--;
}

struct entry *index_next_keyed(const void *domain, uint64_t key, const struct entry *after)
{
    for (uint32_t index = after ? after->next_keyed : *bucket_of(domain, key); index;) {
        struct entry *entry = entry_at(index);
        if (peek(entry->key) == key && space_of(entry)->domain == domain)
            return entry;
        index = entry->next_keyed;
    }
    return NULL;
}

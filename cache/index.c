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
    layout.hints = sys_reserve(most_hints * sizeof *layout.hints);
    layout.filter = sys_reserve(FILTER_SIZE * sizeof *layout.filter);
    buckets = sys_reserve((table.config.capacity + FEWEST_BUCKETS) * sizeof *buckets);
    poke(layout.hint_mask, FEWEST_HINTS - HINT_WAYS);
    return layout.hints && layout.filter && buckets;
}

void index_clear(void)
{
    /* Should this fail, the counts stay too high, which only costs time. */
    SYS(madvise, layout.filter, FILTER_SIZE * sizeof *layout.filter, MADV_DONTNEED);
    memset(buckets, 0, bucket_count * sizeof *buckets);
    keyed_count = 0;
}

void index_hint(const struct request *request, const struct entry *entry)
{
    _Atomic uint32_t *ways =
        hint_bucket(kind_of(request->space, request->rights), request->range, request->key);
    uint32_t moving = index_of(entry);

    for (uint32_t way = 0; way < HINT_WAYS; way++) {
        const uint32_t displaced = peek(ways[way]);
        poke(ways[way], moving);
        if (displaced == index_of(entry) || !entry_live(entry_at(displaced)))
            return;
        moving = displaced;
    }
}

/* A count that reaches the top stays there. */
static void count_granules(struct range range, int32_t step)
{
    const uint64_t granules = ((range.end - 1) >> FILTER_SHIFT) - (range.start >> FILTER_SHIFT) + 1;
    for (uint64_t i = 0; i < smaller(granules, FILTER_SIZE); i++) {
        _Atomic uint16_t *cell = filter_cell(range.start + (i << FILTER_SHIFT));
        if (peek(*cell) != UINT16_MAX)
            poke(*cell, (uint16_t)(peek(*cell) + step));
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
    const uint32_t hints = peek(layout.hint_mask) + HINT_WAYS;

    if (hints < most_hints && hints < table.entries * HINTS_PER_ENTRY) {
        /* The new mask bit picks one of two halves, so a copy keeps every hint where it will be looked for.
         */
        for (uint32_t i = 0; i < hints; i++)
            poke(layout.hints[hints + i], peek(layout.hints[i]));
        poke(layout.hint_mask, 2 * hints - HINT_WAYS);
    }
    count_granules(entry_range(entry), 1);
    if (!space_of(entry)->keyed)
        return;
    if (++keyed_count > 2 * bucket_count)
        double_buckets();
    chain(entry);
}

void index_drop(struct entry *entry)
{
    count_granules(entry_range(entry), -1);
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

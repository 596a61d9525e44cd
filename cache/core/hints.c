#include "cache/core/hints.h"

#include "base/reserve.h"
#include "cache/core/mutex.h"
#include "cache/core/table.h"

enum { FEWEST_HINTS = 1 << 14, MOST_HINTS = 1 << 24, HINTS_PER_ENTRY = 4 };

/* Callers first use a field this far into the handle. */
enum { HANDLE_FIELD_OFFSET = 16 };

static INHERITED uint32_t hints_reserved = FEWEST_HINTS;

bool hints_start(void)
{
    while (hints_reserved < MOST_HINTS && hints_reserved < (uint64_t)table.config.capacity * HINTS_PER_ENTRY)
        hints_reserved *= 2;
    tables.hints = reserve_huge_aligned(hints_reserved * sizeof *tables.hints);
    reserve_populate(tables.hints, FEWEST_HINTS * sizeof *tables.hints);
    store_relaxed(tables.hint_count, FEWEST_HINTS);
    return tables.hints != NULL;
}

static uint64_t hint_for(const struct entry *entry)
{
    const uintptr_t handle = (uintptr_t)load_relaxed(entry->handle) + HANDLE_FIELD_OFFSET;

    if (!load_relaxed(tables.first_handle))
        store_relaxed(tables.first_handle, handle);
    return (handle - load_relaxed(tables.first_handle)) / 8 << 32 | index_of(entry) * sizeof *entry;
}

static bool is_worth_keeping(uint64_t hint, const struct entry *newly_hinted)
{
    return hinted_entry(hint) != newly_hinted && entry_is_valid(hinted_entry(hint));
}

/* The new hint goes first. The one that it displaces moves to a spare way, or else to an arbitrary one. */
void hints_add(uint32_t place, const struct entry *entry)
{
    const uint64_t displaced = load_relaxed(tables.hints[place]);
    uint32_t way = 1;

    store_relaxed(tables.hints[place], hint_for(entry));
    if (!is_worth_keeping(displaced, entry))
        return;
    while (way < HINT_WAYS && is_worth_keeping(load_relaxed(tables.hints[place ^ way]), entry))
        way++;
    if (way == HINT_WAYS)
        way = 1 + index_of(hinted_entry(displaced)) % (HINT_WAYS - 1);
    store_relaxed(tables.hints[place ^ way], displaced);
}

static uint32_t entry_hint_place(const struct entry *entry)
{
    const struct range range = entry_range(entry);

    return hint_place(entry_partition(entry)->salt, entry_rights(entry), range.start, range_size(range),
                      entry_key(entry));
}

/* The hints for requests that are only part of an entry are lost, and are learnt again from the tree. */
static void double_hints(void)
{
    const uint64_t old_count = load_relaxed(tables.hint_count);
    const size_t new_size = 2 * old_count * sizeof *tables.hints;

    for (uint64_t i = 0; i < old_count; i++)
        store_relaxed(tables.hints[i], 0);
    store_relaxed(tables.hint_count, 2 * old_count);
    FOR_EACH_ENTRY (entry)
        if (entry_is_valid(entry))
            hints_add(entry_hint_place(entry), entry);
    if (new_size >= HUGE_PAGE)
        collapse_to_huge_pages(tables.hints, new_size);
}

void hints_grow_for(uint32_t entries)
{
    ASSERT_TABLE_LOCKED();
    if (load_relaxed(tables.hint_count) < min_u64(hints_reserved, (uint64_t)entries * HINTS_PER_ENTRY))
        double_hints();
}

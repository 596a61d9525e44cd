#include "cache/core/table.h"

#include "base/reserve.h"
#include "cache/core/mutex.h"

INHERITED struct table table;
PER_PROCESS struct cache_stats table_stats;

static PER_PROCESS uint32_t free_list;

static struct entry *take_unused(void)
{
    if (table.last_used + 1 >= table.config.capacity)
        return NULL;

    struct entry *entry = entry_at(++table.last_used);
    const uintptr_t offset_in_page = (uintptr_t)entry % HUGE_PAGE;
    const bool previous_page_is_full = offset_in_page < sizeof *entry;

    if (previous_page_is_full)
        collapse_to_huge_pages((char *)entry - offset_in_page - HUGE_PAGE, HUGE_PAGE);
    return entry;
}

struct entry *table_take_free(void)
{
    ASSERT_TABLE_LOCKED();
    if (!free_list)
        return take_unused();

    struct entry *entry = entry_at(free_list);
    free_list = entry->links.next;
    return entry;
}

void table_add_free(struct entry *entry)
{
    ASSERT_TABLE_LOCKED();
    ASSERT(entry_state(entry) == ENTRY_FREE);
    entry->links.next = free_list;
    free_list = index_of(entry);
}

/* The table's start, its rebirth in a forked child, and the spaces that come and go. */
#include "cache/table.h"
#include "cache/tree.h"

#include <string.h>
#include <sys/mman.h>

static void come_alive(void)
{
    ephemeral.pid = SYS(getpid, 0);
    ephemeral.serving += SERVING;
    ephemeral.life = LIFE_READY;
}

bool cache_start(const struct cache_config *config)
{
    struct entry *entries = sys_reserve_aligned(config->capacity * sizeof *entries);

    table.config = *config;
    table.limits = (struct cache_limits){UINT64_MAX, UINT64_MAX, UINT64_MAX};
    if (!entries || !index_start() || !policy_start() || !reaper_prepare() || !holders_start())
        return false;
    SYS(madvise, &ephemeral, sizeof ephemeral, MADV_WIPEONFORK);
    layout.entries = entries;
    come_alive();
    return true;
}

void cache_after_fork(void)
{
    if (ephemeral.life != LIFE_NONE && ephemeral.pid != SYS(getpid, 0))
        memset(&ephemeral, 0, sizeof ephemeral);
}

/*
 * A registration that pins is a kernel object that the child shares, and closing it would destroy the
 * parent's. One that does not is the child's own copy, and must be closed to free its key.
 */
static void inherit(struct entry *entry)
{
    const enum entry_state state = peek(entry->state);
    const bool whole = state != ENTRY_FREE && state != ENTRY_PENDING && state != ENTRY_CLOSING;

    poke(entry->gate, GATE_SHUT);
    if (whole && state != ENTRY_ABANDONED && !space_of(entry)->pins) {
        table_link(entry);
        table_bury(entry);
    } else if (state != ENTRY_FREE) {
        poke(entry->state, ENTRY_ABANDONED);
        table.last_abandoned = (uint32_t)larger(table.last_abandoned, index_of(entry));
    } else {
        entry->next = table.free_list;
        table.free_list = index_of(entry);
    }
}

/* No lock is held across a fork, so the links may be half changed: only each entry's own fields are trusted.
 */
static void rebuild(void)
{
    table.idle = (struct cache_limits){0};
    table.stats = (struct cache_stats){0};
    table.free_list = table.entries = table.closing = table.idle_ring = table.dead_ring = table.newcomer = 0;
    tree_clear();
    index_clear();
    holders_forked();
    reaper_forked();
    for (uint32_t index = table.high; index; index--)
        inherit(entry_at(index));
    service_forget_all();
    table.config.forked();
}

void cache_ready(void)
{
    uint32_t expected = LIFE_NONE;

    if (likely(cache_alive()))
        return;
    if (atomic_compare_exchange_strong(&ephemeral.life, &expected, LIFE_STARTING)) {
        rebuild();
        come_alive();
    }
    for (uint32_t attempt = 0; !cache_alive(); attempt++)
        sys_pause(attempt);
}

bool cache_space_open(struct space *space)
{
    uint32_t id = 0;

    table_lock();
    while (id < MAX_SPACES && table.spaces[id])
        id++;
    if (id < MAX_SPACES) {
        space->id = id;
        table.spaces[id] = space;
    }
    table_unlock();
    return id < MAX_SPACES;
}

bool cache_space_close(const struct space *space)
{
    bool empty = true;

    table_lock();
    for (uint32_t index = 1; index <= table.high && empty; index++) {
        const enum entry_state state = peek(entry_at(index)->state);
        empty = state == ENTRY_FREE || state == ENTRY_ABANDONED || space_of(entry_at(index)) != space;
    }
    if (empty) {
        holders_clear_hits(space->id);
        table.spaces[space->id] = NULL;
    }
    table_unlock();
    return empty;
}

void cache_read_stats(struct cache_stats *stats)
{
    const bool lock = !table_interrupted();

    if (lock)
        table_lock();
    *stats = table.stats;
    if (lock)
        table_unlock();
}

bool cache_next_region(uint32_t *cursor, struct region_info *info)
{
    bool found = false;

    table_lock();
    while (!found && *cursor < table.high) {
        const struct entry *entry = entry_at(++*cursor);
        found = entry_live(entry) || peek(entry->state) == ENTRY_ZOMBIE;
        if (found)
            *info = (struct region_info){
                entry_range(entry),   space_of(entry)->id, peek(entry->kind) & RIGHTS_ALL,
                holders_count(entry), entry_live(entry),   entry->kept};
    }
    table_unlock();
    return found;
}

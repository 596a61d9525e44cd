/*
 * The entries' storage, the partitions, and the settings and totals that all of cache/ shares. The table's
 * mutex guards them. The inline functions only read, and need no lock.
 */
#ifndef CACHE_CORE_TABLE_H
#define CACHE_CORE_TABLE_H

#include "cache/tables.h"

/* What a forked child keeps. */
struct table {
    struct cache_config config;
    const struct partition *partitions[MAX_PARTITIONS];
    _Atomic(const void *) domains[MAX_PARTITIONS]; /* Each partition's domain, to be read with no lock. */
    _Atomic uint32_t partition_ids_used;
    uint32_t last_used;      /* No entry above this index has ever been used. */
    uint32_t last_abandoned; /* No entry above this index is abandoned. */
};

extern HIDDEN struct table table;
extern HIDDEN struct cache_stats table_stats;

static inline struct entry *entry_at(uint32_t index)
{
    return &tables.entries[index];
}

static inline uint32_t index_of(const struct entry *entry)
{
    return (uint32_t)(entry - tables.entries);
}

/* Visits free entries too. The lock may be dropped in the body. */
#define FOR_EACH_ENTRY(each)                                                                                 \
    for (struct entry *each = entry_at(1); (each) <= entry_at(table.last_used); (each)++)

static inline uint32_t entry_partition_id(const struct entry *entry)
{
    return load_relaxed(entry->kind) >> RIGHTS_BITS;
}

static inline const struct partition *entry_partition(const struct entry *entry)
{
    return table.partitions[entry_partition_id(entry)];
}

/* A valid entry is one that may be served. */
static inline bool entry_is_valid(const struct entry *entry)
{
    const enum entry_state state = entry_state(entry);

    return state == ENTRY_BUSY || state == ENTRY_IDLE;
}

/* A dormant entry is invalid, and only the program can end it. Nothing that a hook does will change it. */
static inline bool entry_is_dormant(const struct entry *entry)
{
    const enum entry_state state = entry_state(entry);

    return state == ENTRY_INVALID_HELD || (state == ENTRY_INVALID && entry->policy.awaits_program);
}

/* Whether an entry in this state has a registration that somebody may hold. */
static inline bool state_is_open(enum entry_state state)
{
    return state >= ENTRY_BUSY && state <= ENTRY_INVALID_HELD;
}

static inline bool entry_was_reused(const struct entry *entry)
{
    return load_relaxed(entry->ref.use) & USE_EVER;
}

/* Returns a free entry, or NULL if the table is full. */
struct entry *table_take_free(void);
void table_add_free(struct entry *entry);

#endif

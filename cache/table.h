/*
 * What the files of cache/ share. One lock, `ephemeral.lock`, guards all of it. Its holder calls no back end
 * and no allocator, and takes no other lock but in cache_rekeep(); it waits only for a probing thread, which
 * waits for nothing. A function here needs the lock unless it says otherwise.
 */
#ifndef CACHE_TABLE_H
#define CACHE_TABLE_H

#include "cache/change.h"
#include "cache/service.h"

struct table {
    struct cache_config config;
    struct cache_limits limits, idle; /* `idle` counts the idle ring */
    struct cache_stats stats;
    const struct space *spaces[MAX_SPACES];
    uint32_t high, free_list; /* entries above `high` have never been used */
    uint64_t staked;          /* see merge.c */
    uint32_t last_abandoned;
    uint32_t entries, closing;
    uint32_t idle_ring, dead_ring;
    uint32_t newcomer; /* the entry that last became idle unused */
    bool unfenced;     /* a gate or a state has changed since holders_fence() */
};

extern HIDDEN struct table table;

static inline struct entry *entry_at(uint32_t index)
{
    return &layout.entries[index];
}

static inline uint32_t index_of(const struct entry *entry)
{
    return (uint32_t)(entry - layout.entries);
}

static inline const struct space *space_of(const struct entry *entry)
{
    return table.spaces[peek(entry->kind) >> 6];
}

static inline bool entry_live(const struct entry *entry)
{
    return peek(entry->state) == ENTRY_BUSY || peek(entry->state) == ENTRY_IDLE;
}

static inline uint32_t request_hint_place(const struct request *request)
{
    return hint_place(request->space->salt, kind_of(request->space, request->rights), request->range.start,
                      range_size(request->range), request->key);
}

/* Whether an entry in this state has a registration that may be held. */
static inline bool state_is_open(enum entry_state state)
{
    return state >= ENTRY_BUSY && state <= ENTRY_ZOMBIE;
}

/* table.c: the lock, and an entry's passage through its states. */
void table_lock(void); /* applies the queued invalidations too */
bool table_try_lock(void);
void table_unlock(void);
/* No lock. True in a signal handler that interrupted this thread at the lock, and that may go on to call
 * exit(). */
bool table_interrupted(void);
void table_link(struct entry *entry);
void table_remove(struct entry *entry);
void table_open_gate(struct entry *entry, uint16_t owner);
void table_shut_gate(struct entry *entry);
void table_set_idle(struct entry *entry);
void table_set_busy(struct entry *entry);
void table_bury(struct entry *entry);
void table_kill(struct entry *entry, enum cause cause);
/* Kills a live entry unless it is held, and then marks it busy. */
bool table_retire(struct entry *entry, enum cause cause);
/* These three let go of the lock for a while. */
int table_close(struct entry *entry); /* a dead one, unless it is held */
void table_close_dead(uint32_t most);
void table_await_close(void);
/* False inside a back end's close, which table_await_close() might be waiting for. */
bool table_may_wait(void);

/* holders.c */
bool holders_start(void);
void holders_forked(void);
bool holders_need_fence(void);       /* no lock */
struct holder *holder_current(void); /* no lock; NULL rather than enrol */
struct holder *holder_of_last_resort(void);
bool holder_vacant(uint16_t id);
void holders_clear_hits(uint32_t space_id);
/* No lock. Exact only while no thread can take a lease. */
uint32_t holders_count(const struct entry *entry);
/* For an entry whose gate is shut. If it is held, its last holder will see its present state. */
bool holders_remain(const struct entry *entry);

/* index.c: the hints, the filter and the keys. */
bool index_start(void);
void index_clear(void);
void index_add(struct entry *entry);
void index_drop(struct entry *entry);
void index_hint(uint32_t place, const struct entry *entry); /* no lock */
struct entry *index_next_keyed(const void *domain, uint64_t key, const struct entry *after);

/* policy.c: admission and eviction. */
bool policy_start(void);
void policy_admit(const struct request *request, struct miss *miss);
void policy_begin(struct entry *entry, const struct request *request);
void policy_ended(const struct entry *entry, enum cause cause);
bool policy_evict(bool for_returner);
void policy_enforce_limits(struct entry *newcomer); /* lets go of the lock for a while */

/* merge.c */
struct range merge_plan(const struct request *request, struct range range, size_t limit);

/* change.c */
void change_drain_queue(void);
bool change_in_flight(struct range range);
bool change_await_events(void); /* without the lock; false if the reader takes too long */

/* reaper.c */
bool reaper_prepare(void);
bool reaper_start(void); /* without the lock */
void reaper_forked(void);
void reaper_doubt(void); /* no lock: some entry may be taken for held that is not */
void reaper_note_idle(void);
void reaper_note_close(void);
void reaper_catch_up(uint32_t most); /* lets go of the lock for a while */

#endif

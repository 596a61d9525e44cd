/* The end of a lease, and the closing of entries at a caller's request. */
#include "cache/table.h"
#include "cache/tree.h"

static void become_idle(struct entry *entry)
{
    table.stats.writable_kept += entry->writable && !entry->idled;
    entry->idled = true;
    table_set_idle(entry);
    policy_enforce_limits(entry);
}

static int settle_locked(struct entry *entry)
{
    switch (peek(entry->state)) {
    case ENTRY_BUSY:
        if (!space_of(entry)->lazy)
            return table_retire(entry, CAUSE_CLOSED) ? table_close(entry) : 0;
        if (holders_count(entry) == 0)
            become_idle(entry);
        return 0;
    case ENTRY_DEAD:
    case ENTRY_ZOMBIE:
        return table_close(entry);
    case ENTRY_CLOSING: /* the reaper got there first, but our caller expects the key to be gone */
        while (peek(entry->state) == ENTRY_CLOSING && table_may_wait())
            table_await_close();
        return 0;
    default:
        return 0;
    }
}

/* Our lease is gone, so the entry may by now be another. Whatever its state calls for is right all the same.
 */
int lease_settle(struct entry *entry)
{
    cache_ready();
    atomic_thread_fence(memory_order_seq_cst); /* pairs with itself: of two last holders, one counts zero */
    if (holders_count(entry))
        return 0;
    table_lock();
    const int result = settle_locked(entry);
    table_unlock();
    return result;
}

int cache_release(struct entry *entry)
{
    struct holder *self = holder_self();

    if (self) {
        lease_drop(self, entry);
    } else {
        table_lock();
        lease_drop(holder_of_last_resort(), entry);
        table_unlock();
    }
    if (holders_need_fence())
        atomic_thread_fence(memory_order_seq_cst); /* pairs with the one in holders_fence() */
    else
        atomic_signal_fence(memory_order_seq_cst);
    return peek(entry->state) == ENTRY_IDLE ? 0 : lease_settle(entry);
}

void cache_condemn(struct entry *entry, enum cause cause)
{
    table_lock();
    table_kill(entry, cause);
    if (peek(entry->state) == ENTRY_DEAD)
        table_close(entry); /* held, so this only makes it a zombie */
    table_unlock();
}

bool cache_seize(struct entry *entry, const void *handle)
{
    struct holder *self = holder_self();

    table_lock();
    while (peek(entry->handle) == handle && peek(entry->state) == ENTRY_CLOSING && table_may_wait())
        table_await_close();

    const bool open = peek(entry->handle) == handle && state_is_open(peek(entry->state));
    if (open) {
        table_kill(entry, CAUSE_CLOSED);
        (self ? self : holder_of_last_resort())->shares[index_of(entry)].count += LEASE;
    }
    table_unlock();
    return open;
}

/* Closes a dead entry, or waits for whoever is closing it. True if the lock was let go. */
static bool finish_off(struct entry *entry)
{
    const enum entry_state state = peek(entry->state);

    if (state == ENTRY_DEAD || (state == ENTRY_ZOMBIE && holders_count(entry) == 0))
        table_close(entry);
    else if (state == ENTRY_CLOSING && table_may_wait())
        table_await_close();
    else
        return false;
    return true;
}

void cache_free_key(const void *domain, uint64_t key)
{
    table_lock();
    for (struct entry *entry = NULL; (entry = index_next_keyed(domain, key, entry));) {
        if (entry_live(entry) && holders_count(entry) == 0)
            table_retire(entry, CAUSE_DISPLACED);
        if (finish_off(entry))
            entry = NULL;
    }
    table_unlock();
}

static bool belongs(const struct entry *entry, const struct space *space)
{
    return !space || space_of(entry) == space;
}

/* All gates are shut first, so that one membarrier serves them all. */
static void drain(const struct space *space, bool kept_too)
{
    table_lock();
    for (uint32_t index = 1; index <= table.high; index++)
        if (entry_live(entry_at(index)) && belongs(entry_at(index), space) &&
            (kept_too || !entry_at(index)->kept))
            table_kill(entry_at(index), CAUSE_FLUSHED);
    for (uint32_t index = 1; index <= table.high; index++)
        while (belongs(entry_at(index), space) && finish_off(entry_at(index)))
            continue;
    reaper_catch_up(0);
    table_unlock();
}

void cache_space_drain(const struct space *space)
{
    drain(space, true);
}

void cache_flush(void)
{
    drain(NULL, true);
}

void cache_flush_unkept(void)
{
    drain(NULL, false);
}

void cache_reap(void)
{
    table_lock();
    table_close_dead(table.entries);
    for (uint32_t index = 1; table.closing && index <= table.high; index++)
        while (peek(entry_at(index)->state) == ENTRY_CLOSING && finish_off(entry_at(index)))
            continue;
    table_unlock();
}

/* A kept entry gives way too, last of all: a request that would work without fimrc must work with it. */
static bool evict_kept(void)
{
    for (uint32_t index = 1; index <= table.high; index++)
        if (peek(entry_at(index)->state) == ENTRY_IDLE && table_retire(entry_at(index), CAUSE_EVICTED))
            return true;
    return false;
}

bool cache_shed(uint64_t count, uint32_t *closes_seen)
{
    table_lock();
    for (; count && (table.dead_ring || policy_evict(false)); count--)
        table_close_dead(1);
    if (peek(ephemeral.closes) == *closes_seen && table.closing && table_may_wait())
        table_await_close();
    if (peek(ephemeral.closes) == *closes_seen && evict_kept())
        table_close_dead(1);
    const bool closed = peek(ephemeral.closes) != *closes_seen || table.dead_ring || table.idle_ring ||
                        (table.closing && table_may_wait());
    *closes_seen = peek(ephemeral.closes);
    table_unlock();
    return closed;
}

uint32_t cache_closes(void)
{
    return peek(ephemeral.closes);
}

void cache_rekeep(struct range range, bool (*keep)(struct range entry))
{
    struct walk walk;

    table_lock();
    FOR_OVERLAPPING (entry, &walk, range) {
        const bool idle = peek(entry->state) == ENTRY_IDLE;
        if (idle)
            table_set_busy(entry);
        entry->kept = keep(entry_range(entry));
        if (idle)
            table_set_idle(entry);
    }
    policy_enforce_limits(NULL);
    table_unlock();
}

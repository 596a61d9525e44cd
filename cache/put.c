#include "cache/put.h"

#include "cache/core/close.h"
#include "cache/core/entry.h"
#include "cache/core/evict.h"
#include "cache/core/lock.h"
#include "cache/core/rebuild.h"
#include "cache/core/refcount.h"
#include "cache/core/table.h"
#include "cache/hit.h"

static void become_idle(struct entry *entry)
{
    if (entry->policy.remote_write && !entry->policy.outlived_close)
        table_stats.writable_kept++;
    entry->policy.outlived_close = true;
    entry_set_idle(entry);
    evict_to_limits(entry);
}

static int finish_busy(struct entry *entry)
{
    const enum cause cause = entry->policy.pending_cause;

    if (entry_partition(entry)->lazy && cause == CAUSE_NONE) {
        if (refcount_sum(entry) == 0)
            become_idle(entry);
        return 0;
    }
    if (!entry_try_evict(entry, cause == CAUSE_NONE ? CAUSE_CLOSED : cause))
        return 0;
    return close_entry(entry);
}

static int finish_under_lock(struct entry *entry)
{
    switch (entry_state(entry)) {
    case ENTRY_BUSY:
        return finish_busy(entry);
    case ENTRY_INVALID:
    case ENTRY_INVALID_HELD:
        return close_entry(entry);
    case ENTRY_ABANDONED:
        return close_abandoned(entry);
    case ENTRY_CLOSING:
        /* The reaper got there first, but our caller expects the key to be gone when we return. */
        while (entry_state(entry) == ENTRY_CLOSING && !close_in_this_thread())
            close_await_any();
        return 0;
    default:
        return 0;
    }
}

/* Our reference is gone, so the entry may have been reused. What its state calls for is right anyway. */
int cache_finish_put(struct entry *entry)
{
    table_rebuild_if_forked();
    /* This pairs with itself, so that of two last holders at least one sums to zero. */
    atomic_thread_fence(memory_order_seq_cst);
    if (refcount_sum(entry))
        return 0;
    table_lock();
    const int result = finish_under_lock(entry);
    table_unlock();
    return result;
}

int cache_put(struct entry *entry)
{
    const bool had_context = own_thread_context != NULL;
    struct thread_context *self = thread_context_get();

    if (!self || !ref_try_drop(self, entry))
        entry->ref.foreign_puts++;
    if (!had_context)
        thread_context_end_call();
    if (refcount_needs_fence())
        atomic_thread_fence(memory_order_seq_cst); /* This pairs with fence_all_threads(). */
    else
        atomic_signal_fence(memory_order_seq_cst);
    if (entry_state(entry) == ENTRY_IDLE)
        return 0;
    return cache_finish_put(entry);
}

void cache_invalidate_held(struct entry *entry, enum cause cause)
{
    table_lock();
    entry_invalidate(entry, cause);
    if (entry_state(entry) == ENTRY_INVALID)
        close_entry(entry); /* It is held, so this only takes it off the close queue. */
    table_unlock();
}

void cache_end_at_last_put(struct entry *entry, enum cause cause)
{
    table_lock();
    if (entry_is_valid(entry))
        entry_end_when_unheld(entry, cause);
    table_unlock();
}

bool cache_invalidate_and_get(struct entry *entry, const void *handle)
{
    table_lock();
    while (load_relaxed(entry->handle) == handle && entry_state(entry) == ENTRY_CLOSING &&
           !close_in_this_thread())
        close_await_any();

    const bool open = load_relaxed(entry->handle) == handle && state_is_open(entry_state(entry));
    if (open) {
        entry_invalidate(entry, CAUSE_CLOSED);
        entry->ref.foreign_puts--;
    }
    table_unlock();
    return open;
}

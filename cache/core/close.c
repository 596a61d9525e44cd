#include "cache/core/close.h"

#include "base/clock.h"
#include "base/syscall.h"
#include "cache/core/alarm.h"
#include "cache/core/entry.h"
#include "cache/core/lock.h"
#include "cache/core/mutex.h"
#include "cache/core/quarantine.h"
#include "cache/core/refcount.h"
#include "cache/core/table.h"

#include <errno.h>

__thread const void *closable_domain;

static PER_PROCESS _Atomic uint32_t closes_ended;
static PER_PROCESS uint32_t waiters;
static __thread uint32_t closes_on_stack;

/* The closes in progress, newest first. Each lies on the stack of its thread. */
struct open_close {
    uint32_t number;
    struct open_close *older;
};

static PER_PROCESS struct open_close *open_closes;
static PER_PROCESS _Atomic uint32_t last_begun, last_settled; /* Every close up to the second has ended. */
static PER_PROCESS _Atomic uint32_t settling_waiters;

static void begin_close(struct open_close *close)
{
    *close = (struct open_close){++last_begun, open_closes};
    open_closes = close;
}

/* In a child that the provider has forked, the close is not on the list. */
static void end_close(const struct open_close *close)
{
    uint32_t settled = last_begun;

    for (struct open_close **link = &open_closes; *link;) {
        if (*link == close) {
            *link = close->older;
        } else {
            settled = (*link)->number - 1;
            link = &(*link)->older;
        }
    }
    last_settled = settled;
    if (settling_waiters)
        futex_wake(&last_settled, INT32_MAX);
}

void close_await_begun(uint64_t patience_ns)
{
    const uint32_t wanted = last_begun;

    if (likely(last_settled == wanted) || closes_on_stack)
        return;

    const uint64_t deadline_ns = clock_ns() + patience_ns;
    settling_waiters++;
    for (uint32_t settled; (int32_t)((settled = last_settled) - wanted) < 0 && clock_ns() < deadline_ns;)
        futex_wait(&last_settled, settled, deadline_ns);
    settling_waiters--;
}

bool close_in_this_thread(void)
{
    return closes_on_stack != 0;
}

uint32_t close_count(void)
{
    return load_relaxed(closes_ended);
}

static int call_back_end(const struct partition *partition, struct entry *entry)
{
    const int saved_errno = errno;
    int cancellation;

    ASSERT(!table_mutex_is_ours());
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellation);
    const int result = partition->close(partition, entry);
    pthread_setcancelstate(cancellation, NULL);
    if (result == 0)
        errno = saved_errno;
    return result;
}

static bool may_close(const struct entry *entry)
{
    const struct partition *partition = entry_partition(entry);

    return partition->closer == CLOSER_ANY_THREAD || partition->domain == closable_domain;
}

int close_entry(struct entry *entry)
{
    const struct partition *partition = entry_partition(entry);

    if (!may_close(entry)) {
        if (entry_state(entry) == ENTRY_INVALID_HELD)
            entry_requeue(entry);
        return 0;
    }
    if (!entry_try_set_closing(entry))
        return 0;

    struct open_close close;
    begin_close(&close);
    closes_on_stack++;
    table_unlock();

    const uint64_t began_ns = clock_ns();
    const int result = call_back_end(partition, entry);
    const uint64_t took_ns = clock_ns() - began_ns;

    table_lock();
    closes_on_stack--;
    end_close(&close);
    table_stats.close_ns += took_ns;
    entry_set_free(entry);
    store_relaxed(closes_ended, close_count() + 1);
    if (waiters)
        futex_wake(&closes_ended, INT32_MAX);
    if (!quarantine_is_empty())
        alarm_wake();
    return result;
}

static int close_in_child(const struct partition *partition, struct entry *entry)
{
    entry->policy.child_may_close = false;
    table_unlock();
    const int result = call_back_end(partition, entry);
    table_lock();
    /* The handle's memory may now be reused, and must not lead here again. */
    store_relaxed(entry->handle, NULL);
    return result;
}

int close_abandoned(struct entry *entry)
{
    const struct partition *partition = entry_partition(entry);

    /* A provider's own cache would keep the region until the child closed its domain. */
    if (!entry->policy.child_may_close || !partition || partition->pinned_anyway)
        return 0;
    return close_in_child(partition, entry);
}

void close_unheld_abandoned(const struct partition *partition)
{
    for (struct entry *entry = entry_at(1); entry <= entry_at(table.last_abandoned); entry++) {
        if (entry_state(entry) != ENTRY_ABANDONED || entry_partition(entry) != partition ||
            refcount_sum(entry))
            continue;
        if (entry->policy.child_may_close && partition->pinned_anyway)
            close_in_child(partition, entry);
        entry->policy.child_may_close = false; /* A later partition may get this one's id. */
    }
}

struct entry *close_next_for_program(void)
{
    for (uint32_t id = 0; id < table.partition_ids_used; id++) {
        const uint32_t head = lists.program_queues[id];

        if (head && table.domains[id] == closable_domain)
            return entry_at(head);
    }
    return NULL;
}

struct entry *close_next(void)
{
    ASSERT_TABLE_LOCKED();
    if (lists.close_queue)
        return entry_at(lists.close_queue);
    return closable_domain && lists.program_queued ? close_next_for_program() : NULL;
}

void close_queued(uint32_t most)
{
    for (struct entry *entry; most && (entry = close_next()); most--)
        close_entry(entry);
}

/* The bound keeps us from working for ever for other threads that go on adding to the queue. */
void close_all_queued(void)
{
    close_queued(lists.linked);
}

void close_await_any(void)
{
    const uint32_t seen = close_count();

    ASSERT(!close_in_this_thread());
    waiters++;
    table_unlock();
    futex_wait(&closes_ended, seen, NEVER);
    table_lock();
    waiters--;
}

bool close_or_await(struct entry *entry)
{
    const enum entry_state state = entry_state(entry);

    if (state == ENTRY_INVALID || (state == ENTRY_INVALID_HELD && refcount_sum(entry) == 0)) {
        const bool allowed = may_close(entry);

        close_entry(entry);
        return allowed;
    }
    if (state == ENTRY_CLOSING && !close_in_this_thread()) {
        close_await_any();
        return true;
    }
    return false;
}

/* The lock, and an entry's passage through its states. */
#include "cache/table.h"

#include "cache/tree.h"

#include <errno.h>

struct table table;
struct layout layout;
struct ephemeral ephemeral;

static __thread volatile bool locking; /* from before the lock is taken until after it is dropped */
static __thread uint32_t closing;      /* back-end closes on this thread's stack */

bool cache_reentered(void)
{
    return locking || closing;
}

bool table_interrupted(void)
{
    return locking;
}

void table_lock(void)
{
    cache_ready();
    locking = true;
    lock_take(&ephemeral.lock);
    change_drain_queue();
}

bool table_try_lock(void)
{
    if (locking)
        return false;
    locking = true;
    locking = lock_try(&ephemeral.lock);
    return locking;
}

void table_unlock(void)
{
    lock_drop(&ephemeral.lock);
    locking = false;
}

/* A new member goes just behind the head. */
static void ring_add(uint32_t *head, struct entry *entry)
{
    const uint32_t index = index_of(entry);
    if (!*head)
        *head = entry->previous = index;
    entry->next = *head;
    entry->previous = entry_at(*head)->previous;
    entry_at(entry->previous)->next = index;
    entry_at(entry->next)->previous = index;
}

static void ring_remove(uint32_t *head, const struct entry *entry)
{
    entry_at(entry->previous)->next = entry->next;
    entry_at(entry->next)->previous = entry->previous;
    if (*head == index_of(entry))
        *head = entry->next == *head ? 0 : entry->next;
}

void table_link(struct entry *entry)
{
    table.entries++;
    tree_insert(entry);
    index_add(entry);
}

void table_remove(struct entry *entry)
{
    index_drop(entry);
    tree_erase(entry);
    table.entries--;
    poke(entry->state, ENTRY_FREE);
    entry->next = table.free_list;
    table.free_list = index_of(entry);
}

void table_open_gate(struct entry *entry, uint16_t owner)
{
    entry->owner = owner;
    atomic_store_explicit(&entry->gate, owner, memory_order_release); /* pairs with lease_probe() */
}

void table_shut_gate(struct entry *entry)
{
    poke(entry->gate, GATE_SHUT);
    table.unfenced = true;
}

static uint64_t pinned_bytes(const struct entry *entry)
{
    const struct range range = entry_range(entry);
    return space_of(entry)->pins ? range_size(range_round(range.start, range_size(range), sys_page_size()))
                                 : 0;
}

void table_set_idle(struct entry *entry)
{
    poke(entry->use, (uint8_t)((peek(entry->use) & ~USE_TICKS) | TICKS_PER_TIMEOUT));
    poke(entry->state, ENTRY_IDLE);
    if (entry->kept)
        return;
    ring_add(&table.idle_ring, entry);
    table.idle.regions++;
    table.idle.bytes += range_size(entry_range(entry));
    table.idle.pinned_bytes += pinned_bytes(entry);
    reaper_note_idle();
}

void table_set_busy(struct entry *entry)
{
    if (peek(entry->state) == ENTRY_IDLE && !entry->kept) {
        ring_remove(&table.idle_ring, entry);
        table.idle.regions--;
        table.idle.bytes -= range_size(entry_range(entry));
        table.idle.pinned_bytes -= pinned_bytes(entry);
    }
    if (table.newcomer == index_of(entry))
        table.newcomer = 0;
    poke(entry->state, ENTRY_BUSY);
    table.unfenced = true;
}

void table_bury(struct entry *entry)
{
    table_shut_gate(entry);
    poke(entry->state, ENTRY_DEAD);
    ring_add(&table.dead_ring, entry);
}

void table_kill(struct entry *entry, enum cause cause)
{
    if (peek(entry->state) == ENTRY_PENDING)
        entry->cause = (uint8_t)cause;
    if (!entry_live(entry))
        return;
    table_set_busy(entry);
    table_bury(entry);
    table.stats.ended[cause]++;
    policy_ended(entry, cause);
}

bool table_retire(struct entry *entry, enum cause cause)
{
    table_set_busy(entry);
    table_shut_gate(entry);
    if (holders_remain(entry)) {
        table_open_gate(entry, entry->owner);
        return false;
    }
    table_kill(entry, cause);
    return true;
}

static int call_back_end(const struct space *space, struct entry *entry)
{
    const int saved_errno = errno;
    int cancellation;

    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellation);
    const int result = space->close(space, entry);
    pthread_setcancelstate(cancellation, NULL);
    if (result == 0)
        errno = saved_errno;
    return result;
}

int table_close(struct entry *entry)
{
    const struct space *space = space_of(entry);

    if (peek(entry->state) == ENTRY_DEAD)
        ring_remove(&table.dead_ring, entry);
    if (holders_remain(entry)) {
        poke(entry->state, ENTRY_ZOMBIE);
        return 0;
    }
    poke(entry->state, ENTRY_CLOSING);
    table.closing++;
    closing++;
    table_unlock();

    const uint64_t began = clock_ns();
    const int result = call_back_end(space, entry);
    const uint64_t took = clock_ns() - began;

    table_lock();
    closing--;
    table.stats.close_ns += took;
    table.closing--;
    table_remove(entry);
    poke(ephemeral.closes, peek(ephemeral.closes) + 1);
    if (peek(ephemeral.close_waiters))
        sys_wake(&ephemeral.closes, INT32_MAX);
    reaper_note_close();
    return result;
}

void table_close_dead(uint32_t most)
{
    for (; most && table.dead_ring; most--)
        table_close(entry_at(table.dead_ring));
}

void table_await_close(void)
{
    const uint32_t closes = peek(ephemeral.closes);

    ephemeral.close_waiters++;
    table_unlock();
    sys_wait(&ephemeral.closes, closes, NEVER);
    table_lock();
    ephemeral.close_waiters--;
}

bool table_may_wait(void)
{
    return !closing;
}

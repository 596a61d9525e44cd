/* The threads that hold leases: their records, their end, and the counting of their shares. */
#include "cache/table.h"

#include <errno.h>
#include <linux/membarrier.h>
#include <time.h>

/* Record 1 belongs to no thread. It takes, under the lock, the closes of threads that can get no record. */
enum { LAST_RESORT = 1, MAX_HOLDERS = 8192 };

#define PROBE_PATIENCE_NS (3 * SECOND)

static struct holder *holders[MAX_HOLDERS];
static _Atomic uint32_t last_id;
static atomic_bool need_fence;

static pthread_key_t exit_key;
static bool have_exit_key;
static _Atomic uint32_t living; /* threads that will run thread_ended() */
static struct lock desertion;   /* taken before any other lock */

__thread struct holder *quick_holder;
static __thread struct holder *own_holder;
static __thread bool counted;

static void thread_ended(void *unused)
{
    (void)unused;
    if (layout.entries) {
        table_lock();
        if (own_holder)
            own_holder->vacant = true;
        table_unlock();
    }
    own_holder = quick_holder = NULL;

    /* `counted` stays set meanwhile: a close that the flush makes may come back to holder_self(). */
    lock_take(&desertion);
    if (--living == 0) {
        if (layout.entries) {
            cache_flush();
            table.config.deserted();
        }
        service_stop_all();
    }
    lock_drop(&desertion);
    counted = false;
}

void cache_count_thread(void)
{
    if (counted || !have_exit_key || pthread_setspecific(exit_key, &exit_key) != 0)
        return;
    counted = true;
    lock_take(&desertion);
    living++;
    lock_drop(&desertion);
}

static void anchor_child(void)
{
    service_forget_all();
    desertion.word = 0;
    living = counted;
    cache_count_thread();
}

void cache_anchor(void)
{
    have_exit_key = pthread_key_create(&exit_key, thread_ended) == 0;
    pthread_atfork(NULL, NULL, anchor_child);
    cache_count_thread();
}

static struct holder *add_holder(void)
{
    const uint32_t id = peek(last_id) + 1;
    struct holder *holder =
        id < MAX_HOLDERS ? sys_reserve(sizeof *holder + table.config.capacity * sizeof(struct share)) : NULL;
    if (!holder)
        return NULL;
    holder->id = (uint16_t)id;
    holders[id] = holder;
    atomic_store_explicit(&last_id, id, memory_order_release); /* pairs with holders_count() */
    return holder;
}

static void choose_fence(void)
{
    need_fence =
        table.config.no_membarrier || SYS(membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED) != 0;
}

bool holders_start(void)
{
    choose_fence();
    return add_holder() != NULL;
}

void holders_forked(void)
{
    /* The records of the parent's threads keep their leases, but a probe that the fork cut short is ended. */
    for (uint32_t id = LAST_RESORT + 1; id <= last_id; id++) {
        for (uint32_t index = 0; index <= table.high; index++)
            if (peek(holders[id]->shares[index].count) & PROBING)
                holders[id]->shares[index].count -= PROBING;
    }
    for (uint32_t id = 0; id < MAX_SPACES; id++)
        if (table.spaces[id])
            holders_clear_hits(id);
}

struct holder *holder_self(void)
{
    if (likely(own_holder))
        return own_holder;
    cache_ready();
    if (!cache_reentered())
        cache_count_thread();
    table_lock();
    for (uint32_t id = LAST_RESORT + 1; id <= peek(last_id) && !own_holder; id++)
        if (holders[id]->vacant)
            own_holder = holders[id];
    if (!own_holder)
        own_holder = add_holder();
    if (own_holder)
        own_holder->vacant = false;
    table_unlock();
    quick_holder = need_fence ? NULL : own_holder;
    return own_holder;
}

struct holder *holder_current(void)
{
    return own_holder;
}

struct holder *holder_of_last_resort(void)
{
    return holders[LAST_RESORT];
}

bool holder_vacant(uint16_t id)
{
    return id != GATE_ANYONE && holders[id]->vacant;
}

bool holders_need_fence(void)
{
    return peek(need_fence);
}

/*
 * A probe is a few instructions, but a signal handler may have interrupted it and may now be waiting for us,
 * in exit() say. One that lasts too long counts as a lease, and the reaper looks again later.
 */
static NOINLINE uint32_t outwait_probe(struct holder *holder, uint32_t index, uint32_t seen)
{
    enum { SPINS = 100 };
    uint64_t deadline = NEVER;

    for (uint32_t attempt = 0; seen & PROBING; attempt++) {
        const uint64_t now = attempt >= SPINS ? clock_ns() : 0;
        if (holder == own_holder || now > deadline) {
            poke(holder->stalled_ns, larger(now, 1));
            reaper_doubt();
            return seen + PROBING;
        }
        if (attempt == SPINS)
            deadline = now - peek(holder->stalled_ns) < PROBE_PATIENCE_NS ? now : now + PROBE_PATIENCE_NS;
        if (attempt >= SPINS)
            sys_pause(attempt - SPINS);
        seen = atomic_load_explicit(&holder->shares[index].count, memory_order_acquire);
    }
    return seen;
}

uint32_t holders_count(const struct entry *entry)
{
    const uint32_t last = atomic_load_explicit(&last_id, memory_order_acquire); /* pairs with add_holder() */
    uint32_t sum = 0;

    for (uint32_t id = LAST_RESORT; id <= last; id++) {
        /* Pairs with lease_conclude() and lease_drop(). */
        const uint32_t seen =
            atomic_load_explicit(&holders[id]->shares[index_of(entry)].count, memory_order_acquire);
        sum += unlikely(seen & PROBING) ? outwait_probe(holders[id], index_of(entry), seen) : seen;
    }
    /* With the gate open we may see a lease's return on one thread and miss its taking on another. */
    return (int32_t)sum < 0 ? 0 : sum / LEASE;
}

/* Acts as a full fence in every thread, wherever it stands between its store to a share and its next load. */
static void holders_fence(void)
{
    static const struct timespec drain_time = {0, 2 * MILLISECOND};

    atomic_thread_fence(memory_order_seq_cst); /* pairs with those in lease_probe() and cache_release() */
    /* A seccomp filter installed since start-up may refuse the call. No store stays buffered for this long.
     */
    if (!peek(need_fence) && SYS(membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED) != 0)
        while (SYS(nanosleep, &drain_time) == -EINTR)
            continue;
    table.unfenced = false;
}

bool holders_remain(const struct entry *entry)
{
    /* Only its owner takes leases, so if that is this thread or none, a count of zero needs no fence. */
    const bool undisputed = (own_holder && entry->owner == own_holder->id) || holder_vacant(entry->owner);
    if (undisputed && holders_count(entry) == 0)
        return false;
    if (table.unfenced)
        holders_fence();
    return holders_count(entry) != 0;
}

void holders_clear_hits(uint32_t space_id)
{
    for (uint32_t id = LAST_RESORT; id <= peek(last_id); id++)
        for (uint32_t i = 0; i < HIT_CLASSES; i++)
            if (peek(holders[id]->hits[hit_counter(space_id, i)]))
                poke(holders[id]->hits[hit_counter(space_id, i)], 0);
}

uint64_t cache_space_hits(const struct space *space, uint32_t hit_class)
{
    uint64_t hits = 0;
    for (uint32_t id = LAST_RESORT; id <= last_id; id++)
        hits += peek(holders[id]->hits[hit_counter(space->id, hit_class)]);
    return hits;
}

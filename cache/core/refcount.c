#include "cache/core/refcount.h"

#include "base/clock.h"
#include "base/reserve.h"
#include "base/syscall.h"
#include "cache/core/alarm.h"
#include "cache/core/mutex.h"
#include "cache/core/table.h"

#include <errno.h>
#include <linux/membarrier.h>

enum { FIRST_THREAD_ID = 1, MAX_CONTEXTS = 8192 };
/* Each sharer may come to have a count for every entry, which bounds how many can be afforded. */
enum { SHARER_BITS = 32, LAST_SHARER_ID = 128 };
enum { SPINS_BEFORE_YIELDING = 100 };

#define ACQUIRE_PATIENCE_NS (3 * SECOND)

__thread struct thread_context *own_thread_context;

static INHERITED struct thread_context *contexts[MAX_CONTEXTS];
static INHERITED uint64_t vacancies[MAX_CONTEXTS / 64]; /* A bit for each id. */
static INHERITED _Atomic uint32_t last_id;
static INHERITED atomic_bool needs_fence;
static PER_PROCESS bool changed_since_fence;

static struct thread_context *add_context(void)
{
    const uint32_t id = load_relaxed(last_id) + 1;

    if (id >= MAX_CONTEXTS)
        return NULL;

    const size_t counts = id <= LAST_SHARER_ID ? table.config.capacity : 0;
    struct thread_context *context =
        reserve_memory(sizeof *context + counts * sizeof *context->sharer_counts);
    if (!context)
        return NULL;
    context->id = (uint16_t)id;
    context->sharer_bit = counts ? UINT32_C(1) << id % SHARER_BITS : 0;
    contexts[id] = context;
    atomic_store_explicit(&last_id, id, memory_order_release); /* This pairs with refcount_sum(). */
    return context;
}

void refcount_start(void)
{
    needs_fence =
        table.config.no_membarrier || SYS(membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED) != 0;
}

void refcount_repair_after_fork(void)
{
    for (uint32_t id = FIRST_THREAD_ID; id <= last_id; id++)
        store_relaxed(contexts[id]->acquiring, NULL);
    for (uint32_t id = 0; id < MAX_PARTITIONS; id++)
        if (table.partitions[id])
            contexts_clear_hits(id);
}

struct thread_context *contexts_claim(void)
{
    ASSERT_TABLE_LOCKED();
    for (uint32_t word = 0; word <= load_relaxed(last_id) / 64; word++) {
        if (vacancies[word]) {
            const uint32_t id = word * 64 + (uint32_t)__builtin_ctzll(vacancies[word]);

            vacancies[word] &= vacancies[word] - 1;
            return contexts[id];
        }
    }
    return add_context();
}

void contexts_vacate(const struct thread_context *context)
{
    ASSERT_TABLE_LOCKED();
    vacancies[context->id / 64] |= UINT64_C(1) << context->id % 64;
}

bool contexts_is_vacant(uint16_t bias_owner)
{
    return bias_owner != BIAS_ANYONE && (vacancies[bias_owner / 64] >> bias_owner % 64 & 1);
}

uint64_t contexts_sum_hits(uint32_t counter)
{
    uint64_t hits = 0;

    for (uint32_t id = FIRST_THREAD_ID; id <= last_id; id++)
        hits += load_relaxed(contexts[id]->hits[counter]);
    return hits;
}

void contexts_clear_hits(uint32_t partition_id)
{
    for (uint32_t id = FIRST_THREAD_ID; id <= load_relaxed(last_id); id++) {
        for (uint32_t class = 0; class < HIT_CLASSES; class ++) {
            _Atomic uint64_t *hits = &contexts[id]->hits[hit_counter(partition_id, class)];

            /* A store would make an untouched page resident. */
            if (load_relaxed(*hits))
                store_relaxed(*hits, 0);
        }
    }
}

bool refcount_needs_fence(void)
{
    return load_relaxed(needs_fence);
}

void refcount_note_change(void)
{
    changed_since_fence = true;
}

/* Returns the next thread whose bit is among `sharers`, or 0. Several threads have each bit. */
static uint32_t next_sharer(uint32_t sharers, uint32_t after)
{
    const uint32_t last = atomic_load_explicit(&last_id, memory_order_acquire); /* See add_context(). */

    if (likely(!sharers))
        return 0;

    const uint64_t twice = (uint64_t)sharers << SHARER_BITS | sharers;
    const uint32_t id = after + 1 + (uint32_t)__builtin_ctzl(twice >> (after + 1) % SHARER_BITS);
    return id <= min_u64(last, LAST_SHARER_ID) ? id : 0;
}

#define FOR_EACH_SHARER(id, entry)                                                                           \
    for (uint32_t sharers_ = (entry)->bias.sharers, id = 0; ((id) = next_sharer(sharers_, id));)

uint32_t refcount_sum(const struct entry *entry)
{
    /* Each load pairs with a put. The puts are read first, so that none is counted without its get. */
    uint32_t sum = -atomic_load_explicit(&entry->ref.foreign_puts, memory_order_acquire);

    sum += atomic_load_explicit(&entry->ref.owner_count, memory_order_acquire);
    FOR_EACH_SHARER (id, entry)
        sum += atomic_load_explicit(&contexts[id]->sharer_counts[index_of(entry)], memory_order_acquire);
    /* While hits are allowed, we may see one sharer's put and miss the get of another. */
    return (int32_t)sum < 0 ? 0 : sum;
}

void refcount_reset(struct entry *entry)
{
    ASSERT_TABLE_LOCKED();
    ASSERT(load_relaxed(entry->ref.bias_owner) == BIAS_NOBODY);
    FOR_EACH_SHARER (id, entry) {
        _Atomic uint32_t *count = &contexts[id]->sharer_counts[index_of(entry)];

        /* A store would make an untouched page resident. */
        if (load_relaxed(*count))
            store_relaxed(*count, 0);
    }
    store_relaxed(entry->bias.sharers, 0);
    store_relaxed(entry->ref.owner_count, 0);
    store_relaxed(entry->ref.foreign_puts, 0);
}

static bool is_acquiring(const struct thread_context *context, const struct entry *entry)
{
    /* This pairs with ref_end_acquire(). */
    return atomic_load_explicit(&context->acquiring, memory_order_acquire) == entry;
}

/* A thread that abandons a half-taken reference wakes nobody, so the reaper counts again later. */
static bool give_up_on(struct thread_context *context, uint64_t now_ns)
{
    context->stalled_ns = now_ns;
    alarm_request_recount();
    return false;
}

/*
 * Waits until the thread is not acquiring the entry, which takes a few instructions. But a signal handler may
 * have interrupted it and may now be waiting for us, in exit() for example, so the wait is bounded, and
 * returns false if it fails. A thread that has lately used up our patience gets none.
 */
static bool await_acquire(struct thread_context *context, const struct entry *entry)
{
    for (uint32_t spin = 0; spin < SPINS_BEFORE_YIELDING; spin++)
        if (!is_acquiring(context, entry))
            return true;

    uint64_t deadline = clock_ns();
    if (context == own_thread_context)
        return give_up_on(context, 0);
    if (deadline - context->stalled_ns >= ACQUIRE_PATIENCE_NS)
        deadline += ACQUIRE_PATIENCE_NS;
    for (uint32_t attempt = 0;; attempt++) {
        back_off(attempt);
        if (!is_acquiring(context, entry))
            return true;

        const uint64_t now = clock_ns();
        if (now > deadline)
            return give_up_on(context, now);
    }
}

static bool await_all_acquires(const struct entry *entry)
{
    if (entry->bias.owner != BIAS_ANYONE)
        return await_acquire(contexts[entry->bias.owner], entry);
    FOR_EACH_SHARER (id, entry)
        if (!await_acquire(contexts[id], entry))
            return false;
    return true;
}

/* A full fence in every thread, wherever it stands between its store to a refcount and its next load. */
static void fence_all_threads(void)
{
    static const struct timespec store_buffer_drain = {0, 2 * MILLISECOND};

    atomic_thread_fence(memory_order_seq_cst); /* This pairs with ref_begin_acquire() and cache_put(). */
    /* A seccomp filter added after start-up may refuse the call. No store stays buffered for this long. */
    if (!load_relaxed(needs_fence) && SYS(membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED) != 0)
        while (SYS(nanosleep, &store_buffer_drain) == -EINTR)
            continue;
    changed_since_fence = false;
}

bool refcount_is_held(const struct entry *entry)
{
    const bool biased_to_us = own_thread_context && entry->bias.owner == own_thread_context->id;

    ASSERT_TABLE_LOCKED();
    ASSERT(load_relaxed(entry->ref.bias_owner) == BIAS_NOBODY);
    /* Only the bias owner gets references. If that is this thread or none, a sum of zero needs no fence. */
    if ((biased_to_us || contexts_is_vacant(entry->bias.owner)) && refcount_sum(entry) == 0)
        return !await_all_acquires(entry);
    if (changed_since_fence)
        fence_all_threads();
    return !await_all_acquires(entry) || refcount_sum(entry) != 0;
}

#include "cache/core/refcount.h"

#include "base/clock.h"
#include "base/reserve.h"
#include "base/syscall.h"
#include "cache/core/alarm.h"
#include "cache/core/mutex.h"
#include "cache/core/table.h"

#include <errno.h>
#include <linux/membarrier.h>

enum { FALLBACK_ID = 1, FIRST_THREAD_ID = 2, MAX_CONTEXTS = 8192 };
enum { SPINS_BEFORE_YIELDING = 100 };

#define ACQUIRE_PATIENCE_NS (3 * SECOND)

__thread struct thread_context *own_thread_context;

static INHERITED struct thread_context *contexts[MAX_CONTEXTS];
static INHERITED _Atomic uint32_t last_id;
static INHERITED atomic_bool needs_fence;
static PER_PROCESS bool changed_since_fence;

static struct thread_context *add_context(void)
{
    const uint32_t id = load_relaxed(last_id) + 1;

    if (id >= MAX_CONTEXTS)
        return NULL;

    struct thread_context *context =
        reserve_memory(sizeof *context + table.config.capacity * sizeof *context->refcounts);
    if (!context)
        return NULL;
    context->id = (uint16_t)id;
    contexts[id] = context;
    atomic_store_explicit(&last_id, id, memory_order_release); /* This pairs with refcount_sum(). */
    return context;
}

bool refcount_start(void)
{
    needs_fence =
        table.config.no_membarrier || SYS(membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED) != 0;
    return add_context() != NULL;
}

void refcount_repair_after_fork(void)
{
    for (uint32_t id = FIRST_THREAD_ID; id <= last_id; id++)
        for (uint32_t index = 0; index <= table.last_used; index++)
            if (load_relaxed(contexts[id]->refcounts[index].count) & REF_ACQUIRING)
                contexts[id]->refcounts[index].count -= REF_ACQUIRING;
    for (uint32_t id = 0; id < MAX_PARTITIONS; id++)
        if (table.partitions[id])
            contexts_clear_hits(id);
}

struct thread_context *contexts_claim(void)
{
    ASSERT_TABLE_LOCKED();
    for (uint32_t id = FIRST_THREAD_ID; id <= load_relaxed(last_id); id++) {
        if (contexts[id]->vacant) {
            contexts[id]->vacant = false;
            return contexts[id];
        }
    }
    return add_context();
}

struct thread_context *contexts_fallback(void)
{
    ASSERT_TABLE_LOCKED();
    return contexts[FALLBACK_ID];
}

bool contexts_is_vacant(uint16_t bias_owner)
{
    return bias_owner != BIAS_ANYONE && contexts[bias_owner]->vacant;
}

uint64_t contexts_sum_hits(uint32_t counter)
{
    uint64_t hits = 0;

    for (uint32_t id = FALLBACK_ID; id <= last_id; id++)
        hits += load_relaxed(contexts[id]->hits[counter]);
    return hits;
}

void contexts_clear_hits(uint32_t partition_id)
{
    for (uint32_t id = FALLBACK_ID; id <= load_relaxed(last_id); id++) {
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

static uint32_t read_refcount(const struct thread_context *context, const struct entry *entry)
{
    /* This pairs with ref_end_acquire() and ref_drop(). */
    return atomic_load_explicit(&context->refcounts[index_of(entry)].count, memory_order_acquire);
}

/*
 * Counts a half-taken reference as taken. A thread that abandons one tells nobody, so the reaper counts
 * again.
 */
static uint32_t assume_taken(struct thread_context *context, uint32_t count, uint64_t now_ns)
{
    store_relaxed(context->stalled_ns, max_u64(now_ns, 1));
    alarm_request_recount();
    return count - REF_ACQUIRING + REF_ONE;
}

/*
 * Acquiring takes a few instructions. But a signal handler may have interrupted it and may now be waiting for
 * us, in exit() for example, so the wait is bounded. A thread that has lately used up our patience gets none.
 */
static NOINLINE uint32_t await_acquire(struct thread_context *context, const struct entry *entry,
                                       uint32_t count)
{
    if (context == own_thread_context)
        return assume_taken(context, count, 0);
    for (uint32_t spin = 0; spin < SPINS_BEFORE_YIELDING && (count & REF_ACQUIRING); spin++)
        count = read_refcount(context, entry);
    if (!(count & REF_ACQUIRING))
        return count;

    uint64_t deadline = clock_ns();
    if (deadline - load_relaxed(context->stalled_ns) >= ACQUIRE_PATIENCE_NS)
        deadline += ACQUIRE_PATIENCE_NS;
    for (uint32_t attempt = 0;; attempt++) {
        back_off(attempt);
        count = read_refcount(context, entry);
        if (!(count & REF_ACQUIRING))
            return count;

        const uint64_t now = clock_ns();
        if (now > deadline)
            return assume_taken(context, count, now);
    }
}

uint32_t refcount_sum(const struct entry *entry)
{
    const uint32_t last = atomic_load_explicit(&last_id, memory_order_acquire); /* See add_context(). */
    uint32_t sum = 0;

    for (uint32_t id = FALLBACK_ID; id <= last; id++) {
        uint32_t count = read_refcount(contexts[id], entry);

        if (unlikely(count & REF_ACQUIRING))
            count = await_acquire(contexts[id], entry, count);
        sum += count;
    }
    /* While hits are allowed, we may see a put on one thread and miss the get on another. */
    if ((int32_t)sum < 0)
        return 0;
    return sum / REF_ONE;
}

/*
 * Acts as a full fence in every thread, wherever it stands between its store to a refcount and its next load.
 */
static void fence_all_threads(void)
{
    static const struct timespec store_buffer_drain = {0, 2 * MILLISECOND};

    atomic_thread_fence(memory_order_seq_cst); /* This pairs with ref_begin_acquire() and cache_put(). */
    /*
     * A seccomp filter that came after start-up may refuse the call. No store stays buffered for this long.
     */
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
        return false;
    if (changed_since_fence)
        fence_all_threads();
    return refcount_sum(entry) != 0;
}

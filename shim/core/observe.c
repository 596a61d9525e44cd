#include "shim/core/observe.h"

#include "base/clock.h"
#include "base/lock.h"
#include "base/reserve.h"
#include "hooks/malloc/policy_observe.h"
#include "shim/core/serve.h"
#include "shim/core/stats.h"

#include <errno.h>

enum { BUCKET_BITS = 14, MAX_HOLDS = 1 << 20 };

struct hold {
    const void *handle;
    struct entry *entry;
    uint32_t next;
    bool hit;
};

/* These do not come from malloc, so the program's heap behaves as it would unobserved. Index 0 is none. */
DEFINE_LOCK(holds_lock);
static INHERITED struct hold *holds;
static INHERITED uint32_t buckets[1 << BUCKET_BITS];
static INHERITED uint32_t free_list, last_used;

static uint32_t *bucket_of(const void *handle)
{
    return &buckets[hash_u64((uintptr_t)handle) >> (64 - BUCKET_BITS)];
}

/* Returns 0 if there is no room. */
static uint32_t take_free_hold(void)
{
    const uint32_t index = free_list;

    ASSERT_LOCKED(&holds_lock);
    if (index) {
        free_list = holds[index].next;
        return index;
    }
    if (!holds)
        holds = reserve_memory(MAX_HOLDS * sizeof *holds);
    if (!holds || last_used + 1 == MAX_HOLDS)
        return 0;
    return ++last_used;
}

static void remember_hold(const void *handle, struct entry *entry, bool hit)
{
    lock_acquire(&holds_lock);
    const uint32_t index = take_free_hold();
    if (index) {
        holds[index] = (struct hold){handle, entry, *bucket_of(handle), hit};
        *bucket_of(handle) = index;
    }
    lock_release(&holds_lock);
    if (!index)
        cache_put(entry);
}

/* Returns a hold with no entry if there is none. */
static struct hold forget_hold(const void *handle)
{
    ASSERT_LOCKED(&holds_lock);
    for (uint32_t *link = bucket_of(handle); *link; link = &holds[*link].next) {
        const uint32_t index = *link;

        if (holds[index].handle == handle) {
            *link = holds[index].next;
            holds[index].next = free_list;
            free_list = index;
            return holds[index];
        }
    }
    return (struct hold){0};
}

bool observe_release(const void *handle)
{
    if (!holds)
        return false;
    cache_reinit_after_fork();
    lock_acquire(&holds_lock);
    const struct hold hold = forget_hold(handle);
    lock_release(&holds_lock);
    if (hold.entry)
        cache_put(hold.entry);
    return hold.hit;
}

void observe_count_close(uint64_t began_ns)
{
    stats_add(TOTAL_OBSERVED_CLOSE_NS, clock_ns() - began_ns);
}

static int register_nothing(struct call *call, struct range range)
{
    (void)call;
    (void)range;
    return 0;
}

static bool prepare_nothing(struct call *call, struct entry *entry)
{
    (void)call;
    (void)entry;
    return true;
}

/* No block is really parked, so the entry that parking would have kept has gone. */
static bool parking_would_have_hit(const struct call *call)
{
    return call->request.fit != FIT_EXACT && park_would_have_reused(entry_range(call->entry));
}

static const struct front_end imaginary_front_end = {
    .perform = register_nothing,
    .prepare = prepare_nothing,
    .counts_as_hit = parking_would_have_hit,
};

static void play_through_table(const struct call *real, const struct mr_attrs *mr_attrs,
                               enum bypass_reason reason)
{
    struct call imaginary = *real;

    imaginary.front_end = &imaginary_front_end;
    caching_path.serve(&imaginary, mr_attrs, reason);
    if (imaginary.hit)
        stats_add(TOTAL_OBSERVED_HIT_NS, real->provider_ns);
    if (imaginary.entry)
        remember_hold(real->handle, imaginary.entry, imaginary.hit);
}

static int observe(struct call *call, const struct mr_attrs *mr_attrs, enum bypass_reason reason)
{
    const int result = call_perform(call, call->request.range);
    const int saved_errno = errno;

    if (result != 0) {
        call_count_bypass(call, result, BYPASS_FAILED, false);
        return result;
    }
    play_through_table(call, mr_attrs, reason);
    if (call->front_end->observe)
        call->front_end->observe(call);
    errno = saved_errno;
    return 0;
}

const struct path observing_path = {.serve = observe, .imaginary = true};

#include "hooks/mmap/reclaim.h"

#include "base/atomics.h"
#include "base/fork.h"
#include "base/syscall.h"
#include "cache/reaper.h"
#include "hooks/watch/range_set.h"

/* A thread that has taken this much new memory is not just doing its bookkeeping between two messages. */
enum { DEMAND_TO_RELEASE = 1 << 20 };

static PER_PROCESS _Atomic uint64_t released_bytes; /* Since the reaper's last round began. */
static INHERITED _Atomic uint64_t parked_bytes;
static PER_PROCESS atomic_bool parked_wanted;
static INHERITED _Atomic uint32_t period; /* A new one begins each time that `parked_bytes` gets too large. */

/* What this thread has taken in one period, since it last parked or unparked a block. */
static __thread size_t demand;
static __thread uint32_t demand_period;

static INHERITED struct range_set provider_code;
__thread const void *hook_caller;

void reclaim_add_provider(struct range code)
{
    struct range known;

    if (!range_set_find(&provider_code, code, &known))
        range_set_add(&provider_code, range_round(code.start, range_size(code), sys_page_size()));
}

bool reclaim_is_providers_code(const void *address)
{
    struct range code;

    return range_set_find(&provider_code, (struct range){(uintptr_t)address, (uintptr_t)address + 1}, &code);
}

bool reclaim_await_round(void)
{
    if (!reclaim_is_providers_code(hook_caller))
        return cache_await_reaper();
    cache_wake_reaper();
    return false;
}

void reclaim_note_release(size_t bytes)
{
    if (bytes && atomic_fetch_add(&released_bytes, bytes) + bytes > SPARE_BYTES)
        reclaim_await_round();
}

void reclaim_note_demand(size_t bytes)
{
    if (likely(load_relaxed(parked_bytes) <= SPARE_BYTES))
        return;
    if (demand_period != load_relaxed(period)) {
        demand_period = load_relaxed(period);
        demand = 0;
    }
    demand += bytes;
    if (demand < DEMAND_TO_RELEASE)
        return;

    /*
     * At first the reaper is only woken. But a large block would come to lie above the parked ones, and the
     * heap could then not give their pages back.
     */
    const bool was_wanted = atomic_exchange(&parked_wanted, true);
    if (demand > SPARE_BYTES || bytes >= DEMAND_TO_RELEASE)
        reclaim_await_round();
    else if (!was_wanted)
        cache_wake_reaper();
}

bool reclaim_all(void)
{
    if (reclaim_is_providers_code(hook_caller))
        return reclaim_all_if_convenient();
    parked_wanted = true;
    return cache_await_reaper_urgently();
}

bool reclaim_all_if_convenient(void)
{
    parked_wanted = true;
    return cache_await_reaper();
}

void reclaim_set_parked(uint64_t bytes)
{
    if (bytes > SPARE_BYTES && load_relaxed(parked_bytes) <= SPARE_BYTES)
        period++;
    store_relaxed(parked_bytes, bytes);
    demand = 0;
}

bool reclaim_begin_round(void)
{
    store_relaxed(released_bytes, 0);
    return atomic_exchange(&parked_wanted, false);
}

#include "shim/ofi/provider_miss.h"

#include "base/clock.h"
#include "base/fork.h"
#include "base/integer.h"
#include "base/syscall.h"
#include "cache/reaper.h"

/* Not every registration leads to a subscription. One that does gets there within microseconds. */
#define LONGEST_MISS_NS (5 * MILLISECOND)

static INHERITED atomic_bool following;
static PER_PROCESS _Atomic uint64_t over_at_ns;
static __thread const void *last_pinned_in;

void provider_miss_start_following(void)
{
    following = true;
}

uint64_t provider_miss_take_cache_bit(void)
{
    const uint64_t bit =
        last_pinned_in ? UINT64_C(1) << (hash_u64((uintptr_t)last_pinned_in) >> 58) : ANY_CACHE;

    last_pinned_in = NULL;
    return bit;
}

static void begin_miss(void)
{
    over_at_ns = clock_ns() + LONGEST_MISS_NS;
}

void provider_miss_after_pin(const void *protection_domain)
{
    last_pinned_in = protection_domain;
    if (!load_relaxed(following) || cache_is_reaper())
        return;
    provider_miss_end(); /* The reaper may be waiting for this thread's last registration. */
    cache_between_provider_calls(begin_miss);
}

void provider_miss_end(void)
{
    over_at_ns = 0;
}

void provider_miss_await(void)
{
    for (uint32_t attempt = 0; cache_is_reaper() && clock_ns() < over_at_ns; attempt++)
        back_off(attempt);
}

#include "shim/ofi/provider_miss.h"

#include "base/clock.h"
#include "base/fork.h"
#include "base/syscall.h"
#include "cache/reaper.h"

/* Not every registration leads to a subscription. One that does gets there within microseconds. */
#define LONGEST_MISS_NS (5 * MILLISECOND)

static INHERITED atomic_bool following;
static PER_PROCESS _Atomic uint64_t over_at_ns;

void provider_miss_start_following(void)
{
    following = true;
}

bool provider_miss_before_pin(void)
{
    if (!load_relaxed(following) || cache_is_reaper())
        return false;
    provider_miss_end(); /* The reaper may be waiting for this thread's last registration. */
    cache_pause_reaper();
    return true;
}

void provider_miss_after_pin(bool followed)
{
    if (!followed)
        return;
    over_at_ns = clock_ns() + LONGEST_MISS_NS;
    cache_resume_reaper();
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

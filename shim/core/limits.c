#include "shim/core/limits.h"

#include "base/fork.h"
#include "base/host.h"
#include "cache/limits.h"
#include "shim/config/options.h"

enum { DEFAULT_IDLE_REGIONS = 16384, HELD_REGIONS = 1 << 16 };

static INHERITED _Atomic uint64_t max_bytes, max_regions;
static INHERITED uint64_t memlock = UINT64_MAX;
static INHERITED uint64_t ranks = 1;

static void apply(void)
{
    struct cache_limits limits = {.bytes = max_bytes, .regions = max_regions, .pinned_bytes = UINT64_MAX};

    if (options.max_bytes == OPTION_AUTO && memlock != UINT64_MAX)
        limits.pinned_bytes = memlock / 2;
    cache_set_limits(limits);
}

static uint64_t configured_regions(void)
{
    return options.max_regions == OPTION_AUTO ? DEFAULT_IDLE_REGIONS : options.max_regions;
}

uint32_t limits_capacity(void)
{
    return (uint32_t)min_u64(min_u64(configured_regions(), MAX_ENTRIES) + HELD_REGIONS, MAX_ENTRIES);
}

void limits_start(void)
{
    const struct memlock host = host_memlock();

    if (!host.lifted)
        memlock = host.limit;
    ranks = host_local_ranks();
    max_regions = configured_regions();
    max_bytes = options.max_bytes;
    if (options.max_bytes == OPTION_AUTO)
        max_bytes = min_u64(host_usable_memory() / 2 / ranks, memlock / 2);
    apply();
}

/* Half of the device is left for the registrations that are held. */
void limits_note_device(uint64_t count)
{
    const uint64_t our_part = max_u64(count / 2 / ranks, 1);

    if (options.max_regions == OPTION_AUTO && count && our_part < max_regions) {
        max_regions = our_part;
        apply();
    }
}

uint64_t limits_max_bytes(void)
{
    return load_relaxed(max_bytes);
}

uint64_t limits_max_regions(void)
{
    return load_relaxed(max_regions);
}

uint64_t limits_memlock(void)
{
    return memlock;
}

/* A held region cannot be evicted, so under a memlock limit its extra bytes could starve other requests. */
uint64_t limits_widest(bool pins)
{
    if (pins)
        return min_u64(limits_max_bytes(), memlock / 8);
    return limits_max_bytes();
}

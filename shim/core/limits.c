#include "shim/core/limits.h"

#include "base/fork.h"
#include "base/host.h"
#include "cache/limits.h"
#include "hooks/mmap/page_marks.h"
#include "shim/config/options.h"

#include <pthread.h>

enum { DEFAULT_IDLE_REGIONS = 16384, HELD_REGIONS = 1 << 16, PARKED_SHARE = 16 };
enum { MOST_UNREACHABLE_BYTES = 16 << 20, UNREACHABLE_SHARE = 64 };
enum { MOST_PART_BYTES = 128 << 20 };

static INHERITED _Atomic uint64_t max_bytes, max_regions;
static INHERITED uint64_t memlock = UINT64_MAX;
/* A limit that a capability lifted at the start. It applies again once a daemon has dropped its privileges.
 */
static INHERITED uint64_t lifted_memlock = UINT64_MAX;
static INHERITED uint64_t usable_memory;
static INHERITED uint64_t ranks = 1;
static INHERITED atomic_bool has_forked;
static INHERITED atomic_bool has_program_closes;
static INHERITED _Atomic uint64_t
    own_cache_regions; /* It is 0 unless fimrc has taken such a cache's place. */

static void apply(void)
{
    struct cache_limits limits = {
        .bytes = max_bytes,
        .regions = limits_max_regions(),
        .pinned_bytes = UINT64_MAX,
        .spared_regions = own_cache_regions,
    };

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

static void note_fork(void)
{
    has_forked = true;
}

void limits_start(void)
{
    const struct memlock host = host_memlock();

    pthread_atfork(note_fork, NULL, NULL);
    if (host.lifted)
        lifted_memlock = host.limit;
    else
        memlock = host.limit;
    usable_memory = host_usable_memory();
    ranks = host_local_ranks();
    max_regions = configured_regions();
    max_bytes = options.max_bytes;
    if (options.max_bytes == OPTION_AUTO)
        max_bytes = min_u64(usable_memory / 2 / ranks, memlock / 2);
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

void limits_note_program_closes(void)
{
    const uint64_t pinnable = min_u64(usable_memory / ranks, memlock);
    const uint64_t most = min_u64(MOST_UNREACHABLE_BYTES, pinnable / UNREACHABLE_SHARE);

    has_program_closes = true;
    if (options.max_bytes == OPTION_AUTO && most < max_bytes) {
        max_bytes = most;
        apply();
    }
}

/* That cache would fill the whole of a memlock limit. */
void limits_note_own_cache(uint64_t regions)
{
    if (options.max_bytes != OPTION_AUTO || has_program_closes)
        return;
    own_cache_regions = min_u64(regions, HELD_REGIONS);
    max_bytes = usable_memory / 2 / ranks;
    apply();
}

uint64_t limits_max_bytes(void)
{
    return load_relaxed(max_bytes);
}

uint64_t limits_max_regions(void)
{
    if (options.max_regions != OPTION_AUTO)
        return load_relaxed(max_regions);
    return max_u64(load_relaxed(max_regions), load_relaxed(own_cache_regions));
}

uint64_t limits_memlock(void)
{
    return memlock;
}

/* A program can touch memory that it already has, and no hook sees that, so most must stay free for it. */
uint64_t limits_parked_bytes(void)
{
    if (options.max_bytes != OPTION_AUTO)
        return limits_max_bytes();
    return min_u64(limits_max_bytes(), usable_memory / ranks / PARKED_SHARE);
}

bool limits_memlock_is_tight(void)
{
    return memlock < usable_memory || (lifted_memlock < usable_memory && !host_has_ipc_lock_capability());
}

/*
 * A held region cannot be evicted. So its extra pages could make another request fail under a memlock limit,
 * and the kernel could neither move nor free them. A forked child would get a copy of them, or lack them. A
 * user who sets FIMRC_MAX_BYTES or asks for cover has said that there is room.
 */
bool limits_parts_may_pin(uint64_t bytes)
{
    if (pins_hidden_from_children())
        return false;
    if (options.max_bytes != OPTION_AUTO || options.remote == REMOTE_COVER)
        return true;
    if (has_forked || page_mark_seen(PAGE_MARK_MOVED))
        return false;
    return bytes <= min_u64(MOST_PART_BYTES, limits_parked_bytes()) && !limits_memlock_is_tight();
}

#include "shim/core/cuda.h"

#include "base/clock.h"
#include "base/lock.h"
#include "cache/flush.h"
#include "cache/invalidate.h"
#include "cache/reaper.h"
#include "shim/config/log.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>

/* Values of CUpointer_attribute. */
enum attribute { BUFFER_ID = 7, IS_MANAGED = 8, RANGE_START = 11, RANGE_SIZE = 12 };
enum { NO_SUCH_ADDRESS = 1 }; /* CUDA_ERROR_INVALID_VALUE */
enum { MOST_ALLOCATIONS = 4096 };

/* Polling takes at most a fiftieth of a core, so it slows down when there are very many allocations. */
#define POLL_NS (5 * MILLISECOND)
enum { REST_PER_POLL = 50 };

struct allocation {
    struct range registered; /* It spans the entries in the allocation. */
    uint64_t id;
};

static INHERITED int (*get_attribute)(void *value, int attribute, unsigned long long address);
static INHERITED pthread_once_t driver_once = PTHREAD_ONCE_INIT;

DEFINE_LOCK(allocations_lock);
static INHERITED struct allocation allocations[MOST_ALLOCATIONS];
static PER_PROCESS _Atomic uint32_t allocation_count;
static PER_PROCESS atomic_bool ever_watched;
static PER_PROCESS uint64_t next_poll_ns;

static void load_driver(void)
{
    void *driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_LOCAL);

    get_attribute = driver ? dlsym(driver, "cuPointerGetAttribute") : NULL;
    if (!get_attribute)
        log_line(LOG_LEVEL_WARN, "CUDA memory is not cached: %s", dlerror());
}

/* Some attributes are narrower than `value`, which does no harm on our little-endian architectures. */
static bool ask(enum attribute attribute, uintptr_t address, uint64_t *value)
{
    const int saved_errno = errno;

    pthread_once(&driver_once, load_driver);
    *value = 0;
    const bool answered = get_attribute && get_attribute(value, attribute, address) == 0;
    errno = saved_errno;
    return answered;
}

/* Returns one more than the id of the allocation that holds the whole range, or 0 if there is none. */
static uint64_t buffer_id(struct range range)
{
    uint64_t first, last;

    if (!ask(BUFFER_ID, range.start, &first) || !ask(BUFFER_ID, range.end - 1, &last) || first != last)
        return 0;
    return first + 1;
}

static uint64_t stamp(struct range range, bool pins)
{
    (void)pins;
    return buffer_id(range);
}

static enum bypass_reason recall(struct range range)
{
    (void)range;
    return CACHEABLE;
}

static struct range widen(struct range range, size_t limit, bool for_peers)
{
    uint64_t start, size;

    (void)for_peers;
    if (!ask(RANGE_START, range.start, &start) || !ask(RANGE_SIZE, range.start, &size) || size > limit)
        return range;

    const struct range whole = {start, start + size};
    return range_covers(whole, range) ? whole : range;
}

static enum bypass_reason watch(struct range range, bool pins)
{
    const uint64_t id = buffer_id(range);
    uint64_t managed;
    uint32_t i = 0;

    (void)pins;
    if (!id || !ask(IS_MANAGED, range.start, &managed) || managed) /* Managed pages migrate. */
        return BYPASS_DEVICE_MEMORY;
    lock_acquire(&allocations_lock);
    while (i < allocation_count && allocations[i].id != id)
        i++;
    if (i < allocation_count) {
        allocations[i].registered = range_hull(allocations[i].registered, range);
    } else if (i < MOST_ALLOCATIONS) {
        allocations[i] = (struct allocation){range, id};
        allocation_count++;
    }
    ever_watched = true;
    lock_release(&allocations_lock);
    if (i == 0)
        cache_wake_reaper(); /* It polls only while there are allocations. */
    return i < MOST_ALLOCATIONS ? CACHEABLE : BYPASS_DEVICE_MEMORY;
}

/* Invalidates the entries of freed allocations, and forgets the allocations that have none. */
static void sweep(void)
{
    ASSERT_LOCKED(&allocations_lock);
    for (uint32_t i = allocation_count; i-- > 0;) {
        const struct range range = allocations[i].registered;
        if (cache_may_overlap(range) && buffer_id(range) == allocations[i].id)
            continue;
        cache_invalidate(range, CAUSE_DECLARED);
        allocations[i] = allocations[--allocation_count];
    }
}

/* On EFA the key of a freed allocation could collide with a new registration's. */
static void close_stale(void)
{
    if (!ever_watched)
        return;
    lock_acquire(&allocations_lock);
    sweep();
    lock_release(&allocations_lock);
    cache_close_invalid(); /* This also waits for what another thread has just found. */
}

/* A driver that is shutting down, or that wants a context on this thread, says nothing about the memory. */
static bool driver_answers(void)
{
    uint64_t id;
    return !allocation_count ||
           get_attribute(&id, BUFFER_ID, allocations[0].registered.start) <= NO_SUCH_ADDRESS;
}

static uint64_t poll(uint64_t now_ns)
{
    if (!allocation_count)
        return NEVER;
    if (now_ns < next_poll_ns)
        return next_poll_ns;
    if (lock_try_acquire(&allocations_lock)) {
        const bool answers = driver_answers();
        if (answers)
            sweep();
        lock_release(&allocations_lock);
        if (!answers)
            return NEVER;
    }

    const uint64_t rest_ns = (clock_ns() - now_ns) * REST_PER_POLL;
    next_poll_ns = now_ns + min_u64(max_u64(rest_ns, POLL_NS), SECOND);
    return next_poll_ns;
}

const struct memory_kind cuda_memory = {
    .recall = recall,
    .watch = watch,
    .widen = widen,
    .stamp = stamp,
    .cause_if_stamp_differs = CAUSE_FREED,
    .close_stale = close_stale,
    .chores = poll,
};

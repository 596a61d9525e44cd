#include "shim/cuda.h"

#include "cache/change.h"
#include "cache/service.h"
#include "shim/log.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>

/* Values of CUpointer_attribute. */
enum attribute { BUFFER_ID = 7, IS_MANAGED = 8, RANGE_START = 11, RANGE_SIZE = 12 };
enum { NO_SUCH_ADDRESS = 1 }; /* CUDA_ERROR_INVALID_VALUE */
enum { MOST_ALLOCATIONS = 4096 };

/* Polling takes at most a fiftieth of a core, so it slows down when there are very many allocations. */
#define POLL_NS (5 * MILLISECOND)
enum { POLL_REST = 50 };

struct allocation {
    struct range registered; /* spans its entries */
    uint64_t id;
};

static int (*get_attribute)(void *value, int attribute, unsigned long long address);
static pthread_once_t driver_once = PTHREAD_ONCE_INIT;

static struct lock allocations_lock; /* its holder calls the driver, but waits for no other lock of ours */
static struct allocation allocations[MOST_ALLOCATIONS];
static _Atomic uint32_t allocation_count;
static atomic_bool ever_watched;

static void load_driver(void)
{
    void *driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_LOCAL);

    get_attribute = driver ? dlsym(driver, "cuPointerGetAttribute") : NULL;
    if (!get_attribute)
        log_line(LOG_LEVEL_WARN, "CUDA memory is not cached: %s", dlerror());
}

/* Some attributes are narrower than the value; both architectures are little-endian. */
static bool ask(enum attribute attribute, uintptr_t address, uint64_t *value)
{
    const int saved_errno = errno;

    pthread_once(&driver_once, load_driver);
    *value = 0;
    const bool answered = get_attribute && get_attribute(value, attribute, address) == 0;
    errno = saved_errno;
    return answered;
}

uint64_t cuda_buffer_id(struct range range)
{
    uint64_t first, last;
    return ask(BUFFER_ID, range.start, &first) && ask(BUFFER_ID, range.end - 1, &last) && first == last
               ? first + 1
               : 0;
}

struct range cuda_widen(struct range range, size_t limit)
{
    uint64_t start, size;

    if (!ask(RANGE_START, range.start, &start) || !ask(RANGE_SIZE, range.start, &size) || size > limit)
        return range;

    const struct range whole = {start, start + size};
    return range_covers(whole, range) ? whole : range;
}

bool cuda_watch(struct range range)
{
    const uint64_t id = cuda_buffer_id(range);
    uint64_t managed;
    uint32_t i = 0;

    if (!id || !ask(IS_MANAGED, range.start, &managed) || managed) /* managed pages migrate */
        return false;
    lock_take(&allocations_lock);
    while (i < allocation_count && allocations[i].id != id)
        i++;
    if (i < allocation_count) {
        allocations[i].registered = range_hull(allocations[i].registered, range);
    } else if (i < MOST_ALLOCATIONS) {
        allocations[i] = (struct allocation){range, id};
        allocation_count++;
    }
    ever_watched = true;
    lock_drop(&allocations_lock);
    if (i == 0)
        cache_wake_reaper(); /* which polls only while there are allocations */
    return i < MOST_ALLOCATIONS;
}

/* Ends the entries of freed allocations, and forgets the allocations that have none. The lock is held. */
static void sweep(void)
{
    for (uint32_t i = allocation_count; i-- > 0;) {
        const struct range range = allocations[i].registered;
        if (cache_may_overlap(range) && cuda_buffer_id(range) == allocations[i].id)
            continue;
        cache_invalidate(range, CAUSE_FREED);
        allocations[i] = allocations[--allocation_count];
    }
}

void cuda_close_stale(void)
{
    if (!ever_watched)
        return;
    lock_take(&allocations_lock);
    sweep();
    lock_drop(&allocations_lock);
    cache_reap(); /* also for what another thread has just found */
}

/* A driver that is shutting down, or that wants a context on this thread, says nothing about the memory. */
static bool driver_answers(void)
{
    uint64_t id;
    return !allocation_count ||
           get_attribute(&id, BUFFER_ID, allocations[0].registered.start) <= NO_SUCH_ADDRESS;
}

uint64_t cuda_chores(uint64_t now_ns)
{
    static uint64_t due_ns;

    if (!allocation_count)
        return NEVER;
    if (now_ns < due_ns)
        return due_ns;
    if (lock_try(&allocations_lock)) {
        const bool answers = driver_answers();
        if (answers)
            sweep();
        lock_drop(&allocations_lock);
        if (!answers)
            return NEVER;
    }
    return due_ns = now_ns + smaller(larger(POLL_NS, (clock_ns() - now_ns) * POLL_REST), SECOND);
}

void cuda_forked(void)
{
    allocations_lock.word = 0;
    allocation_count = 0;
    ever_watched = false;
}

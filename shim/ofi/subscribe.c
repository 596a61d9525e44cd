#include "shim/ofi/subscribe.h"

#include "base/fork.h"
#include "base/program_threads.h"
#include "cache/cache.h"
#include "cache/subscriptions.h"
#include "hooks/watch/verdict.h"
#include "hooks/watch/watcher.h"
#include "shim/config/options.h"
#include "shim/core/host_memory.h"
#include "shim/core/marks.h"
#include "shim/core/runtime.h"
#include "shim/core/stats.h"
#include "shim/ofi/import.h"
#include "shim/ofi/provider_miss.h"
#include "shim/ofi/unpin.h"

#include <errno.h>
#include <pthread.h>

static INHERITED pthread_once_t start_once = PTHREAD_ONCE_INIT;
static INHERITED bool has_room;

/* For a range that may be cached. */
static enum watch watch_on(struct range range)
{
    struct mapping mapping;

    for (; range.start < range.end; range.start = mapping.range.end)
        if (!watch_recall_mapping(range.start, &mapping) || !mapping.watched)
            return WATCH_HOOKS;
    return WATCH_KERNEL;
}

/* Returns whether the range is now watched. */
static bool add_sentinel(struct range range, bool may_outlive_free)
{
    struct entry *sentinel = sentinel_begin(range);
    enum watch watch = WATCH_NONE;

    if (!sentinel)
        return false;
    if (!marks_overlap(MARK_EXCLUDED, range) && host_memory.watch(range, true) == CACHEABLE)
        watch = may_outlive_free ? watch_on(range) : WATCH_HOOKS;
    sentinel_end(sentinel, watch);
    return watch != WATCH_NONE;
}

/*
 * A second, wider sentinel lets longer messages from the same buffer in at their first try. It may lie on the
 * buffer's neighbours, whose every free it would slow down, so the first of those ends it.
 */
static void start_watching(struct range range)
{
    struct mapping last;

    if (host_memory.recall(range) != CACHEABLE || !add_sentinel(range, true))
        return;
    if (watch_recall_mapping(range.end - 1, &last) && last.range.end > range.end)
        add_sentinel((struct range){range.start, min_u64(range.end + range_size(range), last.range.end)},
                     false);
}

/* Unless the user insists, we are the monitor only for as long as we see all that libfabric's own would. */
static bool can_watch(void)
{
    if (!program_threads_try_add_self())
        return false;
    runtime_resume_after_fork();
    return cache_start_reaper() && (watcher_start() || options.monitor == MONITOR_YES) && !watcher_was_lost();
}

void subscribe_prepare(struct range range)
{
    const int saved_errno = errno;
    int cancellation;

    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellation);
    if (cache_reaper_is_retired()) /* Nobody else would tell the caches what later destructors release. */
        cache_close_invalid();
    if (range.start < range.end && can_watch() && !sentinel_covers(range) &&
        host_memory.recall(range) == CACHEABLE)
        add_sentinel(range, true);
    pthread_setcancelstate(cancellation, NULL);
    errno = saved_errno;
}

static bool accepts(struct range range, uint64_t cache_bit)
{
    if (range.end <= range.start || !can_watch() || marks_overlap(MARK_EXCLUDED, range))
        return false;

    const uint64_t stamp = host_memory.stamp(range, true);
    if (!stamp)
        return false;

    const enum subscription_status status = subscription_add(range, watch_on(range), stamp, cache_bit);
    if (status == SUBSCRIPTION_UNCOVERED)
        start_watching(range);
    return status == SUBSCRIPTION_ACCEPTED;
}

/* After a refusal the provider uses its region once, and unpins it at its close. */
static int subscribe(struct fid_mem_monitor *unused, const void *start, size_t size)
{
    const int saved_errno = errno;
    int cancellation;

    (void)unused;
    if (unpin_owns(start))
        return 0;
    provider_miss_end();
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellation);
    const bool accepted =
        guest_subscribe(start, size) == 0 &&
        accepts((struct range){(uintptr_t)start, (uintptr_t)start + size}, provider_miss_take_cache_bit());
    pthread_setcancelstate(cancellation, NULL);
    stats_add(accepted ? TOTAL_SUBSCRIPTIONS : TOTAL_REFUSED_SUBSCRIPTIONS, 1);
    errno = saved_errno;
    return accepted ? 0 : -EAGAIN;
}

static NOINLINE bool check_thoroughly(struct range range)
{
    const int saved_errno = errno;

    cache_reinit_after_fork();

    const bool settled = !options.verify || (program_threads_try_add_self() && watcher_await_quiet());
    const bool holds = settled && subscription_check(range, host_memory.stamp(range, true));
    errno = saved_errno;
    return holds;
}

/* The loss of userfaultfd invalidates every entry, so it needs no test here. */
static bool is_valid(struct fid_mem_monitor *unused, const void *start, size_t size)
{
    const struct range range = {(uintptr_t)start, (uintptr_t)start + size};

    (void)unused;
    if (unlikely(options.verify || !subscription_surely_holds(range))) {
        if (unpin_owns(start))
            return true;
        if (!check_thoroughly(range))
            return false;
    }
    return guest_says_valid(start, size);
}

static void notify(struct range range)
{
    provider_miss_await();
    import_notify(range);
}

static void count_and_unpin(uint64_t cache_bits)
{
    stats_add(TOTAL_STALE_STOPPED, 1);
    unpin_soon(cache_bits);
}

static uint64_t chores(uint64_t now_ns)
{
    return min_u64(subscriptions_expire(now_ns), unpin_chores(now_ns));
}

static void start(void)
{
    static const struct subscriber caches = {.notify = notify, .dropped = count_and_unpin};

    has_room = unpin_start() && subscriptions_start(&caches);
    runtime_set_chore(chores);
}

const struct fi_ops_mem_monitor *subscribe_start(void)
{
    static const struct fi_ops_mem_monitor answers = {.subscribe = subscribe, .valid = is_valid};

    pthread_once(&start_once, start);
    return has_room ? &answers : NULL;
}

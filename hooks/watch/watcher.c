#include "hooks/watch/watcher.h"

#include "base/clock.h"
#include "base/lock.h"
#include "base/service.h"
#include "base/syscall.h"
#include "base/userfaultfd.h"
#include "cache/changes.h"
#include "cache/invalidate.h"
#include "cache/reaper.h"
#include "cache/start.h"
#include "hooks/watch/census.h"
#include "hooks/watch/config.h"
#include "hooks/watch/known_mappings.h"
#include "hooks/watch/reader.h"
#include "hooks/watch/watched_ranges.h"
#include "hooks/watch/withdraw.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

/* A descriptor table starts with room for 64, and takes many milliseconds to grow once threads share it. */
enum { HIGH_FD = 56, QUIET_ATTEMPTS = 100 };
/* While the process is crowded, so many misses count as one change towards the next census. */
enum { MISSES_PER_CHANGE = 16 };

/* Only UNUSED and SHORT_OF_RESOURCES lead to another attempt to start. */
enum state { UNUSED, RUNNING, SHORT_OF_RESOURCES, BLOCKED, UNSUPPORTED };

#define NOTHING_CACHED ", so nothing that pins is cached"
#define SANDBOXED "userfaultfd was lost to a limit or a seccomp filter of the program's" NOTHING_CACHED
#define TAKEN "busy: something else in the process has taken userfaultfd" NOTHING_CACHED

DEFINE_LOCK(watcher_lock);

/* A child needs its parent's values of these for close_parents_descriptor(). */
static INHERITED _Atomic enum state state;
static INHERITED _Atomic long descriptor = -1;
static INHERITED _Atomic uint64_t descriptor_inode;

static INHERITED atomic_bool can_ask_if_quiet;
static INHERITED atomic_bool ever_ran;
static INHERITED _Atomic(const char *) loss; /* The note that says why the watcher was lost, or NULL. */
static INHERITED atomic_bool needed_and_missing;
static INHERITED atomic_bool met_other_userfaultfd;
static INHERITED atomic_bool ever_lost_descriptor;
static INHERITED atomic_bool ever_refused_mapping;
static INHERITED atomic_bool crowded;
static INHERITED _Atomic uint32_t misses_while_crowded;

/* A miss reads `loss` once its entry is pending, so it either sees the note or has that entry invalidated. */
static void mark_lost(const char *note)
{
    const char *none = NULL;

    if (atomic_compare_exchange_strong(&loss, &none, note) && hooks_armed)
        cache_invalidate(EVERYTHING, CAUSE_FLUSHED);
}

/* Where a sandbox refuses the call, the descriptor is surely still ours to close. */
static bool descriptor_is_ours(void)
{
    struct stat status = {0};

    if (descriptor < 0)
        return false;

    const long result = SYS(fstat, descriptor, &status);
    return result == 0 ? status.st_ino == descriptor_inode : result != -EBADF;
}

/* Keeps the descriptor under a high number if it can, out of the way of the numbers that the program gets. */
static void adopt_descriptor(long fd)
{
    const long high_fd = fd < HIGH_FD ? SYS(fcntl, fd, F_DUPFD_CLOEXEC, HIGH_FD) : -1;
    struct stat status = {0};

    if (high_fd >= 0) {
        SYS(close, fd);
        fd = high_fd;
    }
    descriptor = fd;
    SYS(fstat, fd, &status);
    descriptor_inode = status.st_ino;
}

static enum state state_for_open_error(long error)
{
    if (error == -EMFILE || error == -ENFILE || error == -ENOMEM)
        return SHORT_OF_RESOURCES;
    if (error == -EINVAL)
        return UNSUPPORTED;
    return BLOCKED;
}

/* The reader cannot reach the program's table of descriptors, so the reaper closes the one in there. */
static void on_reader_failure(void)
{
    mark_lost(SANDBOXED);
    cache_wake_reaper();
}

static void take_census_if_due(void)
{
    ASSERT_LOCKED(&watcher_lock);
    if (!census_is_due())
        return;

    const struct census_verdict verdict = census_take();
    if (crowded && !verdict.crowded)
        known_mappings_forget(EVERYTHING); /* Mappings that were refused get another chance. */
    crowded = verdict.crowded;
    if (verdict.overrun && !met_other_userfaultfd)
        withdraw_except_from_large_entries(descriptor);
}

/* The reader calls this too, and the lock's holder may be waiting for it. */
static void try_census_if_due(void)
{
    if (!census_is_due() || !lock_try_acquire(&watcher_lock))
        return;
    take_census_if_due();
    lock_release(&watcher_lock);
}

/* Returns the new state. */
static enum state start(void)
{
    ASSERT_LOCKED(&watcher_lock);
    ASSERT(state == UNUSED || state == SHORT_OF_RESOURCES);

    const long fd = userfaultfd_open();
    if (fd < 0)
        return state_for_open_error(fd);
    adopt_descriptor(fd);
    can_ask_if_quiet = userfaultfd_ask_if_quiet(descriptor) == -EINVAL;

    const enum reader_outcome outcome = reader_start(descriptor, try_census_if_due, on_reader_failure);
    if (outcome != READER_STARTED) {
        SYS(close, atomic_exchange(&descriptor, -1));
        return outcome == READER_UNSUPPORTED ? UNSUPPORTED : SHORT_OF_RESOURCES;
    }
    ever_ran = true;
    state = RUNNING;
    known_mappings_forget(EVERYTHING); /* Mappings that could not be watched so far get another chance. */
    return RUNNING;
}

/* Returns false if a sandbox refuses that. The reader must then stay, for what may still be watched. */
static bool close_descriptor(void)
{
    ASSERT_LOCKED(&watcher_lock);
    if (descriptor_is_ours()) {
        /* A child that has not called exec may keep a copy open, and an unmap would then wait for it. */
        if (!met_other_userfaultfd)
            withdraw_everywhere(descriptor);
        if (SYS(close, descriptor) != 0)
            return false;
    }
    descriptor = -1;
    return true;
}

static void stop(void)
{
    ASSERT_LOCKED(&watcher_lock);
    ASSERT(state == RUNNING);
    state = UNUSED;

    const uint32_t change = cache_change_begin(EVERYTHING);
    known_mappings_forget(EVERYTHING);
    cache_invalidate(EVERYTHING, CAUSE_FLUSHED);
    if (!close_descriptor() || !reader_stop())
        mark_lost(SANDBOXED);
    watched_ranges_remove(EVERYTHING);
    known_mappings_forget(EVERYTHING);
    cache_change_end(change);
}

uint64_t watcher_chores(uint64_t now_ns)
{
    if (likely(!reader_is_failing()))
        return NEVER;
    /* The lock's holder may be waiting for the reaper to stop. */
    if (!lock_try_acquire(&watcher_lock))
        return now_ns + MILLISECOND;
    if (close_descriptor())
        reader_dismiss();
    lock_release(&watcher_lock);
    return NEVER;
}

static bool worth_starting(void)
{
    const bool may_start = state == UNUSED || state == SHORT_OF_RESOURCES;

    return may_start && hooks_config.watcher != WATCHER_NEVER && !loss && !services_are_banned();
}

bool watcher_start(void)
{
    if (worth_starting()) {
        lock_acquire(&watcher_lock);
        if (worth_starting())
            state = start();
        lock_release(&watcher_lock);
    }
    /* Nothing else would notice that the mappings have become fewer. */
    if (unlikely(crowded) && state == RUNNING && ++misses_while_crowded % MISSES_PER_CHANGE == 0) {
        census_note_request();
        try_census_if_due();
    }
    return state == RUNNING;
}

/* A child of _Fork or clone has its parent's state until it has rebuilt the table. */
static void lock_in_any_process(void)
{
    if (hooks_armed)
        cache_reinit_after_fork();
    lock_acquire(&watcher_lock);
}

void watcher_stop(void)
{
    lock_in_any_process();
    if (state == RUNNING)
        stop();
    lock_release(&watcher_lock);
}

void watcher_replace_if_lowered(void)
{
    if (!reader_is_below_caller())
        return;
    watcher_stop();
    watcher_start();
}

void watcher_stand_down(void)
{
    lock_in_any_process();
    mark_lost(TAKEN);
    if (state == RUNNING)
        stop();
    lock_release(&watcher_lock);
}

void watcher_note_missing(void)
{
    needed_and_missing = true;
    mark_lost("Go releases memory around libc and there is no userfaultfd" NOTHING_CACHED);
}

static bool descriptor_is_lost(void)
{
    return state == RUNNING && !loss && !descriptor_is_ours();
}

static void restart_if_lost(void)
{
    ASSERT_LOCKED(&watcher_lock);
    if (descriptor_is_lost()) {
        ever_lost_descriptor = true;
        stop();
        if (worth_starting())
            state = start();
        if (state != RUNNING)
            mark_lost("userfaultfd was lost when the program closed its descriptor" NOTHING_CACHED);
    }
}

static bool add(struct range mapping, bool may_split)
{
    bool added = false;

    if (state != RUNNING)
        return false;
    services_outrank_caller();
    lock_acquire(&watcher_lock);
    restart_if_lost();
    if (state == RUNNING && !loss) {
        census_note_request();
        take_census_if_due();

        const bool refused = may_split && crowded && !census_take_exception();
        const long result = refused ? -ENOMEM : userfaultfd_watch(descriptor, mapping);

        if (result == -EBUSY) { /* Another userfaultfd has the mapping, and was opened around libc. */
            met_other_userfaultfd = true;
            mark_lost(TAKEN);
        }
        if (result == -EPERM || result == -EACCES || result == -ENOSYS)
            mark_lost(SANDBOXED);
        added = result == 0;
        if (added)
            watched_ranges_add(mapping);
        else
            ever_refused_mapping = true;
    }
    lock_release(&watcher_lock);
    return added;
}

bool watcher_add(struct range mapping)
{
    return add(mapping, true);
}

bool watcher_add_shared(struct range mapping)
{
    return add(mapping, false);
}

bool watcher_confirm(uintptr_t page)
{
    lock_acquire(&watcher_lock);
    /* The page above the doorbell is a guard. */
    const bool watched = state == RUNNING && userfaultfd_is_watching(descriptor, page, reader_doorbell().end);
    lock_release(&watcher_lock);
    return watched;
}

bool watcher_await_quiet(void)
{
    cache_reinit_after_fork();
    if (descriptor_is_lost()) {
        lock_acquire(&watcher_lock);
        restart_if_lost();
        lock_release(&watcher_lock);
    }
    for (uint32_t attempt = 0; attempt < QUIET_ATTEMPTS; attempt++) {
        if (state != RUNNING || !can_ask_if_quiet)
            return true;
        if (userfaultfd_ask_if_quiet(descriptor) != -EAGAIN)
            return true;
        back_off(attempt);
    }
    return false;
}

static bool hook_may_use_descriptor(void)
{
    /* In a child that has not rebuilt the table, the descriptor may still be the parent's. */
    return cache_is_running() && state == RUNNING && !met_other_userfaultfd && descriptor_is_ours();
}

bool watcher_suspend(struct range pages)
{
    return !range_overlaps(pages, reader_doorbell()) && hook_may_use_descriptor() &&
           userfaultfd_unwatch(descriptor, pages) == 0;
}

void watcher_resume(struct range pages)
{
    if (state != RUNNING || userfaultfd_watch(descriptor, pages) != 0)
        known_mappings_unsettle(pages);
}

void watcher_remove(struct range range)
{
    if (!hook_may_use_descriptor())
        return;

    const struct range doorbell = reader_doorbell();
    if (range.start < doorbell.start)
        userfaultfd_unwatch(descriptor, (struct range){range.start, min_u64(range.end, doorbell.start)});
    if (range.end > doorbell.end)
        userfaultfd_unwatch(descriptor, (struct range){max_u64(range.start, doorbell.end), range.end});
    watched_ranges_remove(range);
    known_mappings_unsettle(range);
}

bool watcher_is_running(void)
{
    return state == RUNNING;
}

bool watcher_is_crowded(void)
{
    return crowded;
}

bool watcher_ever_ran(void)
{
    return ever_ran;
}

bool watcher_was_lost(void)
{
    return (loss && (hooks_config.watcher != WATCHER_NEVER || needed_and_missing)) || services_are_banned();
}

/* A child's mappings are not watched, and its copy of the descriptor would act on the parent's mappings. */
static void close_parents_descriptor(void)
{
    if (descriptor_is_ours())
        SYS(close, descriptor);
    descriptor = -1;
    if (state == RUNNING)
        state = UNUSED;
}
AFTER_FORK(close_parents_descriptor);

struct layer_status watcher_status(void)
{
    static const char *const inactive_notes[] = {
        [UNUSED] = "not needed so far",
        [RUNNING] = "",
        [SHORT_OF_RESOURCES] = "no descriptor, thread or memory to spare",
        [BLOCKED] = "blocked, by a seccomp filter or a sysctl",
        [UNSUPPORTED] = "this kernel or its seccomp filter lacks what it needs",
    };
    const enum state now = state;
    const bool active = now == RUNNING || (now == UNUSED && ever_ran);

    if (services_are_banned())
        return (struct layer_status){false, "stopped by the program's seccomp filter, so nothing is cached"};
    if (watcher_was_lost())
        return (struct layer_status){false, loss};
    if (hooks_config.watcher == WATCHER_NEVER) {
        const char *reason = hooks_config.observe ? "not used when observing" : "FIMRC_USERFAULTFD=no";

        return (struct layer_status){false, reason};
    }
    if (!active)
        return (struct layer_status){false, inactive_notes[now]};
    if (crowded)
        return (struct layer_status){true, "too many mappings abut, so some are not watched or cached"};
    if (ever_lost_descriptor)
        return (struct layer_status){true, "lost when the program closed its descriptor, and started again"};
    if (ever_refused_mapping)
        return (struct layer_status){true, "some mappings could not be watched"};
    return (struct layer_status){true, ""};
}

#include "hooks/watch/watcher.h"

#include "base/lock.h"
#include "base/syscall.h"
#include "base/userfaultfd.h"
#include "cache/changes.h"
#include "cache/invalidate.h"
#include "cache/start.h"
#include "hooks/watch/config.h"
#include "hooks/watch/known_mappings.h"
#include "hooks/watch/reader.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

enum { HIGH_FD = 500, QUIET_ATTEMPTS = 100 };
enum { MAX_ADJACENT_MAPPINGS = 2048, ADDS_PER_COUNT = 512 };

/* Only UNUSED and SHORT_OF_RESOURCES lead to another attempt to start. */
enum state { UNUSED, RUNNING, SHORT_OF_RESOURCES, BLOCKED, UNSUPPORTED, STOOD_DOWN };

DEFINE_LOCK(watcher_lock);

/* A child needs its parent's values of these for close_parents_descriptor(). */
static INHERITED _Atomic enum state state;
static INHERITED _Atomic long descriptor = -1;
static INHERITED _Atomic uint64_t descriptor_inode;

static INHERITED atomic_bool can_ask_if_quiet;
static INHERITED atomic_bool ever_ran;
static INHERITED atomic_bool lost;
static INHERITED atomic_bool ever_lost_descriptor;
static INHERITED atomic_bool ever_refused_mapping;

/* The lock guards these two. */
static INHERITED uint32_t add_count;
static INHERITED bool fragmented;

static bool descriptor_is_ours(void)
{
    struct stat status = {0};

    return SYS(fstat, descriptor, &status) == 0 && status.st_ino == descriptor_inode;
}

/* Keeps the descriptor under a high number if it can, out of the way of the numbers that the program gets. */
static void adopt_descriptor(long fd)
{
    const long high_fd = SYS(fcntl, fd, F_DUPFD_CLOEXEC, HIGH_FD);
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

    const enum reader_outcome outcome = reader_start(descriptor);
    if (outcome != READER_STARTED) {
        SYS(close, atomic_exchange(&descriptor, -1));
        return outcome == READER_UNSUPPORTED ? UNSUPPORTED : SHORT_OF_RESOURCES;
    }
    ever_ran = true;
    known_mappings_forget(EVERYTHING); /* Mappings that could not be watched so far get another chance. */
    return RUNNING;
}

/*
 * Closing our descriptors is not enough. A child that has not called exec yet may keep a copy open, and an
 * unmap of a watched range would then wait for that child.
 */
static void unwatch_all_mappings(void)
{
    const uintptr_t doorbell = reader_doorbell().start;
    struct mapping mapping;

    for (uintptr_t address = 0; maps_query(address, &mapping); address = mapping.range.end)
        if (mapping.range.start != doorbell && mapping.kind != KIND_DEVICE)
            userfaultfd_unwatch(descriptor, mapping.range);
}

static void stop(enum state next_state)
{
    ASSERT_LOCKED(&watcher_lock);
    ASSERT(state == RUNNING && next_state != RUNNING);
    state = next_state;

    const uint32_t change = cache_change_begin(EVERYTHING);
    const bool ours = descriptor_is_ours();
    known_mappings_forget(EVERYTHING);
    cache_invalidate(EVERYTHING, CAUSE_FLUSHED);
    if (ours) {
        unwatch_all_mappings();
        SYS(close, descriptor);
    }
    reader_stop();
    descriptor = -1;
    known_mappings_forget(EVERYTHING);
    cache_change_end(change);
}

static bool worth_starting(void)
{
    return hooks_config.watcher != WATCHER_NEVER && (state == UNUSED || state == SHORT_OF_RESOURCES);
}

bool watcher_start(void)
{
    if (worth_starting()) {
        lock_acquire(&watcher_lock);
        if (worth_starting())
            state = start();
        lock_release(&watcher_lock);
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
        stop(UNUSED);
    lock_release(&watcher_lock);
}

/* A miss reads `lost` once its entry is pending, so it either sees the flag or has that entry invalidated. */
static void mark_lost(void)
{
    if (!atomic_exchange(&lost, true) && hooks_armed)
        cache_invalidate(EVERYTHING, CAUSE_FLUSHED);
}

void watcher_stand_down(void)
{
    lock_in_any_process();
    mark_lost();
    if (state == RUNNING)
        stop(STOOD_DOWN);
    else
        state = STOOD_DOWN;
    lock_release(&watcher_lock);
}

static bool descriptor_is_lost(void)
{
    return state == RUNNING && !descriptor_is_ours();
}

static void restart_if_lost(void)
{
    ASSERT_LOCKED(&watcher_lock);
    if (descriptor_is_lost()) {
        ever_lost_descriptor = true;
        stop(UNUSED);
        state = start();
        if (state != RUNNING)
            mark_lost();
    }
}

/*
 * What is mapped beside a watched mapping never merges with it, so watching memory that grows a little at a
 * time could use up vm.max_map_count. Pieces that are not watched do merge.
 */
static bool too_fragmented(void)
{
    ASSERT_LOCKED(&watcher_lock);
    if (++add_count % ADDS_PER_COUNT == 0)
        fragmented = maps_have_adjacent(MAX_ADJACENT_MAPPINGS);
    return fragmented;
}

bool watcher_add(struct range mapping)
{
    bool added = false;

    if (state != RUNNING)
        return false;
    lock_acquire(&watcher_lock);
    restart_if_lost();
    if (state == RUNNING) {
        const long result = too_fragmented() ? -ENOMEM : userfaultfd_watch(descriptor, mapping);

        if (result == -EBUSY) /* Another userfaultfd has the mapping, and was opened around libc. */
            mark_lost();
        added = result == 0;
        if (!added)
            ever_refused_mapping = true;
    }
    lock_release(&watcher_lock);
    return added;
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

void watcher_remove(struct range range)
{
    /* In a child that has not rebuilt the table, the descriptor may still be the parent's. */
    if (!cache_is_running() || state != RUNNING || !descriptor_is_ours())
        return;

    const struct range doorbell = reader_doorbell();
    if (range.start < doorbell.start)
        userfaultfd_unwatch(descriptor, (struct range){range.start, min_u64(range.end, doorbell.start)});
    if (range.end > doorbell.end)
        userfaultfd_unwatch(descriptor, (struct range){max_u64(range.start, doorbell.end), range.end});
    known_mappings_forget(range);
}

bool watcher_ever_ran(void)
{
    return ever_ran;
}

bool watcher_was_lost(void)
{
    return lost && hooks_config.watcher != WATCHER_NEVER;
}

/* A child's mappings are not watched, and its copy of the descriptor would act on the parent's mappings. */
static void close_parents_descriptor(void)
{
    if (descriptor >= 0 && descriptor_is_ours())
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
        [STOOD_DOWN] =
            "busy: something else in the process has a userfaultfd, so nothing that pins is cached",
    };
    const enum state now = state;
    const bool active = now == RUNNING || (now == UNUSED && ever_ran);

    if (hooks_config.watcher == WATCHER_NEVER) {
        const char *reason = hooks_config.observe ? "not used when observing" : "FIMRC_USERFAULTFD=no";

        return (struct layer_status){false, reason};
    }
    if (lost && ever_lost_descriptor && now != RUNNING && now != STOOD_DOWN)
        return (struct layer_status){false, "lost with its descriptor, so nothing that pins is cached"};
    if (lost)
        return (struct layer_status){false, inactive_notes[STOOD_DOWN]};
    if (!active)
        return (struct layer_status){false, inactive_notes[now]};
    if (ever_lost_descriptor)
        return (struct layer_status){true, "lost when the program closed its descriptor, and started again"};
    if (ever_refused_mapping)
        return (struct layer_status){true, "some mappings could not be watched"};
    return (struct layer_status){true, ""};
}

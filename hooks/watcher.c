/*
 * userfaultfd, the backstop for unmaps that go around libc. Ranges are registered for write-protection and
 * never protected, so no fault ever comes: only the events do.
 *
 * The reader has a descriptor table of its own, so a program that closes every descriptor can neither silence
 * it nor make it read something else. The program's copy serves only to add ranges, and is checked before
 * each use.
 */
#include "hooks/internal.h"

#include "cache/service.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#ifndef SYS_close_range
#define SYS_close_range 436
#endif

enum { USER_MODE_ONLY = 1, UNSHARE_TABLE = 2, HIGH_FD = 500, EVENTS_PER_READ = 16, QUIET_ATTEMPTS = 100 };
enum { WANTED = UFFD_FEATURE_EVENT_UNMAP | UFFD_FEATURE_EVENT_REMOVE | UFFD_FEATURE_EVENT_REMAP };
enum { MOST_SEAMS = 2048, REQUESTS_PER_COUNT = 512 };
enum { WP_SHMEM_AND_HUGE = 1 << 12 };

enum state { UNUSED, RUNNING, SHORT_OF_RESOURCES, BLOCKED, UNSUPPORTED, STOOD_DOWN };
enum reader_state { READER_STARTING, READER_READY, READER_DONE };

static void read_events(void);
static void ring_doorbell(void);
static struct service reader = {.name = "fimrc-watcher", .run = read_events, .interrupt = ring_doorbell};

static struct lock watcher_lock; /* held to start and to stop */
static _Atomic enum state state;
static _Atomic uint32_t reader_state;
static _Atomic long descriptor = -1;
static _Atomic uint64_t inode;
static _Atomic(void *) doorbell; /* a watched page, whose unmapping wakes the reader */
static atomic_bool can_confirm, ever_ran, ever_lost, ever_refused;

static bool descriptor_is_ours(void)
{
    struct stat status = {0};
    return SYS(fstat, descriptor, &status) == 0 && status.st_ino == inode;
}

static void apply(const struct uffd_msg *event)
{
    if (event->event == UFFD_EVENT_REMOVE) {
        cache_invalidate((struct range){event->arg.remove.start, event->arg.remove.end}, CAUSE_UNMAPPED);
    } else if (event->event == UFFD_EVENT_UNMAP) {
        arrival((struct range){event->arg.remove.start, event->arg.remove.end});
    } else if (event->event == UFFD_EVENT_REMAP) {
        arrival((struct range){event->arg.remap.from, event->arg.remap.from + event->arg.remap.len});
        arrival((struct range){event->arg.remap.to, event->arg.remap.to + event->arg.remap.len});
    }
}

static void read_events(void)
{
    const long fd = descriptor;
    const bool isolated =
        SYS(close_range, fd + 1, ~0U, UNSHARE_TABLE) == 0 && (fd == 0 || SYS(close_range, 0, fd - 1) == 0);
    struct uffd_msg events[EVENTS_PER_READ] = {0};

    reader_state = isolated ? READER_READY : READER_DONE;
    sys_wake(&reader_state, 1);
    while (reader_state == READER_READY) {
        struct pollfd ready = {.fd = (int)fd, .events = POLLIN};
        if (SYS(ppoll, &ready, 1, NULL) <= 0)
            continue;
        cache_events_begin(); /* before the read, since that lets the unmapping thread run on */
        const long got = SYS(read, fd, events, sizeof events);
        for (long i = 0; i < got / (long)sizeof *events; i++) {
            apply(&events[i]);
            if (reader.stopping && events[i].arg.remove.start == (uintptr_t)doorbell)
                reader_state = READER_DONE;
        }
        cache_events_end();
    }
    if (isolated)
        SYS(close, fd); /* this thread's own stack may be watched, and its end discards pages */
}

static void ring_doorbell(void)
{
    if (reader_state == READER_READY)
        SYS(munmap, doorbell, sys_page_size());
}

static long control(long fd, unsigned long request, const void *argument)
{
    return SYS(ioctl, fd, request, argument);
}

static long add_range(struct range range)
{
    struct uffdio_register request = {.range = {range.start, range_size(range)},
                                      .mode = UFFDIO_REGISTER_MODE_WP};
    return control(descriptor, UFFDIO_REGISTER, &request);
}

static void remove_range(struct range range)
{
    const struct uffdio_range request = {range.start, range_size(range)};
    control(descriptor, UFFDIO_UNREGISTER, &request);
}

static long open_descriptor(uint64_t features)
{
    long fd = SYS(userfaultfd, O_CLOEXEC | O_NONBLOCK | USER_MODE_ONLY);
    struct uffdio_api api = {.api = UFFD_API, .features = features};

    if (fd == -EINVAL) /* before Linux 5.11 */
        fd = SYS(userfaultfd, O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return fd;
    if (control(fd, UFFDIO_API, &api) != 0) {
        SYS(close, fd);
        return -EINVAL;
    }

    const long high =
        SYS(fcntl, fd, F_DUPFD_CLOEXEC, HIGH_FD); /* out of the way of the program's numbering */
    if (high >= 0)
        SYS(close, fd);
    return high >= 0 ? high : fd;
}

/* An empty request is refused as invalid, unless an unmap is in flight. That is observed, not documented. */
static long ask_if_quiet(void)
{
    struct uffdio_writeprotect nothing = {{0, 0}, 0};
    return control(descriptor, UFFDIO_WRITEPROTECT, &nothing);
}

static enum state start_reader(void)
{
    struct stat status = {0};

    SYS(fstat, descriptor, &status);
    inode = status.st_ino;
    doorbell = sys_reserve(1);
    if (!doorbell)
        return SHORT_OF_RESOURCES;
    if (add_range(range_round((uintptr_t)doorbell, 1, sys_page_size())) != 0)
        return UNSUPPORTED;
    can_confirm = ask_if_quiet() == -EINVAL;
    reader_state = READER_STARTING;
    if (!service_start(&reader))
        return SHORT_OF_RESOURCES;
    while (reader_state == READER_STARTING)
        sys_wait(&reader_state, READER_STARTING, NEVER);
    if (reader_state == READER_READY)
        return RUNNING;
    service_stop(&reader);
    return UNSUPPORTED;
}

static enum state start(void)
{
    long fd = open_descriptor(WANTED | WP_SHMEM_AND_HUGE);

    if (fd == -EINVAL)
        fd = open_descriptor(WANTED);
    if (fd == -EMFILE || fd == -ENFILE || fd == -ENOMEM)
        return SHORT_OF_RESOURCES;
    if (fd < 0)
        return fd == -EINVAL ? UNSUPPORTED : BLOCKED;
    descriptor = fd;

    const enum state outcome = start_reader();
    if (outcome == RUNNING) {
        ever_ran = true;
        kinds_forget(EVERYTHING);
    } else {
        if (doorbell)
            remove_range(range_round((uintptr_t)doorbell, 1, sys_page_size()));
        SYS(close, atomic_exchange(&descriptor, -1));
        sys_unreserve(doorbell, 1);
        doorbell = NULL;
    }
    return outcome;
}

/* A child that has not yet called exec may keep the descriptor open, and an unmap would then wait for it. */
static void remove_all_ranges(void)
{
    struct mapping mapping = {{0, 0}, KIND_NONE, false};
    while (maps_query(mapping.range.end, &mapping))
        if (mapping.range.start != (uintptr_t)doorbell && mapping.kind != KIND_DEVICE)
            remove_range(mapping.range);
}

static void stop(enum state next)
{
    const bool was_running = state == RUNNING;

    state = next;
    if (!was_running)
        return;

    const uint32_t change = cache_change_begin(EVERYTHING);
    const bool ours = descriptor_is_ours();
    kinds_forget(EVERYTHING);
    cache_invalidate(EVERYTHING, CAUSE_FLUSHED);
    if (ours) {
        remove_all_ranges();
        SYS(close, descriptor);
    }
    service_stop(&reader);
    descriptor = -1;
    /* The doorbell's own page is gone, and its address may be somebody else's by now. */
    SYS(munmap, (char *)doorbell - sys_page_size(), sys_page_size());
    SYS(munmap, (char *)doorbell + sys_page_size(), sys_page_size());
    doorbell = NULL;
    kinds_forget(EVERYTHING);
    cache_change_end(change);
}

static bool worth_starting(void)
{
    return hooks_config.watcher != WATCHER_NEVER && (state == UNUSED || state == SHORT_OF_RESOURCES);
}

bool watcher_start(void)
{
    if (worth_starting()) {
        lock_take(&watcher_lock);
        if (worth_starting())
            state = start();
        lock_drop(&watcher_lock);
    }
    return state == RUNNING;
}

static void restart_if_lost(void)
{
    if (state == RUNNING && !descriptor_is_ours()) {
        ever_lost = true;
        stop(UNUSED);
        state = start();
    }
}

/*
 * What is mapped beside a watched mapping never merges with it, so watching memory that grows a little at a
 * time could use up vm.max_map_count. Unwatched pieces do merge.
 */
static bool too_fragmented(void)
{
    static uint32_t requests;
    static bool answer;

    if (++requests % REQUESTS_PER_COUNT == 0)
        answer = maps_have_seams(MOST_SEAMS);
    return answer;
}

bool watcher_add(struct range mapping)
{
    if (state != RUNNING)
        return false;
    lock_take(&watcher_lock);
    restart_if_lost();

    const bool added = state == RUNNING && !too_fragmented() && add_range(mapping) == 0;
    if (state == RUNNING && !added)
        ever_refused = true;
    lock_drop(&watcher_lock);
    return added;
}

bool watcher_ever_ran(void)
{
    return ever_ran;
}

void watcher_remove(struct range range)
{
    if (cache_alive() && state == RUNNING && descriptor_is_ours()) {
        const struct range bell = range_round((uintptr_t)doorbell, 1, sys_page_size());
        if (range.start < bell.start)
            remove_range((struct range){range.start, smaller(range.end, bell.start)});
        if (range.end > bell.end)
            remove_range((struct range){larger(range.start, bell.end), range.end});
        kinds_forget(range);
    }
}

bool hooks_await_quiet(void)
{
    cache_ready();
    if (state == RUNNING && !descriptor_is_ours()) {
        lock_take(&watcher_lock);
        restart_if_lost();
        lock_drop(&watcher_lock);
    }
    for (uint32_t attempt = 0; attempt < QUIET_ATTEMPTS; attempt++) {
        if (state != RUNNING || !can_confirm || ask_if_quiet() != -EAGAIN)
            return true;
        sys_pause(attempt);
    }
    return false;
}

static void stop_locked(enum state next)
{
    if (hooks_armed)
        cache_ready();
    lock_take(&watcher_lock);
    if (state == RUNNING || next == STOOD_DOWN)
        stop(next);
    lock_drop(&watcher_lock);
}

void watcher_stand_down(void)
{
    stop_locked(STOOD_DOWN);
}

void watcher_stop(void)
{
    stop_locked(UNUSED);
}

/* The child's mappings are not watched, and its copy of the descriptor would act on the parent's. */
void watcher_forked(void)
{
    if (descriptor >= 0 && descriptor_is_ours())
        SYS(close, descriptor);
    descriptor = -1;
    watcher_lock.word = 0;
    if (state == RUNNING)
        state = UNUSED;
}

struct layer_status watcher_status(void)
{
    static const char *const notes[] = {
        [UNUSED] = "not needed so far",
        [RUNNING] = "",
        [SHORT_OF_RESOURCES] = "no descriptor, thread or memory to spare",
        [BLOCKED] = "blocked, by a seccomp filter or a sysctl",
        [UNSUPPORTED] = "this kernel or its seccomp filter lacks what it needs",
        [STOOD_DOWN] = "busy: the program has a userfaultfd of its own",
    };
    const bool active = state == RUNNING || (state == UNUSED && ever_ran);

    if (hooks_config.watcher == WATCHER_NEVER)
        return (struct layer_status){false, hooks_config.pretend ? "not used when observing"
                                                                 : "FIMRC_USERFAULTFD=no"};
    if (active && ever_lost)
        return (struct layer_status){true, "lost when the program closed its descriptor, and started again"};
    if (active)
        return (struct layer_status){true,
                                     ever_refused ? "some mappings were busy or could not be watched" : ""};
    return (struct layer_status){false, notes[state]};
}

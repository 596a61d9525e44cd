#include "hooks/watch/reader.h"

#include "base/assert.h"
#include "base/clock.h"
#include "base/reserve.h"
#include "base/service.h"
#include "base/syscall.h"
#include "base/userfaultfd.h"
#include "cache/changes.h"
#include "hooks/watch/config.h"
#include "hooks/watch/replaced.h"
#include "hooks/watch/watched_ranges.h"

#include <errno.h>
#include <linux/userfaultfd.h>
#include <poll.h>

enum { EVENTS_PER_READ = 16, DISCARDS_PER_GAP = 8 };
enum phase { PHASE_STARTING, PHASE_READING, PHASE_FAILING, PHASE_DONE };

static PER_PROCESS struct service reader;
static PER_PROCESS _Atomic uint32_t phase; /* enum phase */
static PER_PROCESS long event_fd;
static PER_PROCESS void (*report_events)(void);
static PER_PROCESS void (*report_failure)(void);
static PER_PROCESS _Atomic(void *) doorbell;
static PER_PROCESS uint32_t idle_discards;
static PER_PROCESS struct range wanted_gap;

/* A hook would have left a gap there at once. That holds up misses, so the reader waits for a habit. */
static void note_idle_discard(struct range pages)
{
    if (++idle_discards % DISCARDS_PER_GAP == 0)
        wanted_gap = pages;
}

static void apply_event(const struct uffd_msg *event)
{
    if (event->event == UFFD_EVENT_REMOVE) {
        const struct range pages = {event->arg.remove.start, event->arg.remove.end};

        /* The pages were discarded, but their mapping stays. */
        if (cache_may_overlap(pages))
            cache_invalidate(pages, CAUSE_UNMAPPED);
        else
            note_idle_discard(pages);
    } else if (event->event == UFFD_EVENT_UNMAP) {
        const struct range pages = {event->arg.remove.start, event->arg.remove.end};

        watched_ranges_note_unmap(pages);
        watched_ranges_remove(pages);
        mapping_replaced(pages);
    } else if (event->event == UFFD_EVENT_REMAP) {
        const size_t size = event->arg.remap.len;

        watched_ranges_note_lost();
        mapping_replaced((struct range){event->arg.remap.from, event->arg.remap.from + size});
        mapping_replaced((struct range){event->arg.remap.to, event->arg.remap.to + size});
    }
}

/* Returns false if reading is refused. */
static bool read_events(long fd)
{
    struct uffd_msg events[EVENTS_PER_READ] = {0};

    cache_events_begin(); /* This comes before the read, which lets the unmapping thread run on. */
    const long got = SYS(read, fd, events, sizeof events);
    for (long i = 0; i < got / (long)sizeof *events; i++) {
        apply_event(&events[i]);
        if (reader.stopping && events[i].arg.remove.start == (uintptr_t)doorbell)
            phase = PHASE_DONE;
    }
    cache_events_end();
    if (wanted_gap.end)
        hooks_config.leave_gap(wanted_gap, DISCARDS_PER_GAP);
    wanted_gap.end = 0;
    return got > 0 || got == -EAGAIN || got == -EINTR;
}

/* Returns false if the program has taken away a call that this needs, by a limit or a seccomp filter. */
static bool serve_events(long fd)
{
    while (phase == PHASE_READING) {
        struct pollfd ready = {.fd = (int)fd, .events = POLLIN};
        const long result = SYS(ppoll, &ready, 1, NULL);

        if (result != -EINTR && (result <= 0 || !read_events(fd)))
            return false;
        report_events();
    }
    return true;
}

/* Threads may be waiting for us, so we go on reading as well as we can until nothing is watched any more. */
static void wind_down(long fd)
{
    phase = PHASE_FAILING;
    report_failure();
    while (phase == PHASE_FAILING && !reader.stopping) {
        read_events(fd);
        service_sleep(&reader, clock_ns() + MILLISECOND);
    }
}

static void run_reader(void)
{
    const long fd = event_fd;
    const bool isolated = userfaultfd_isolate(fd) == 0;

    phase = isolated ? PHASE_READING : PHASE_DONE;
    futex_wake(&phase, 1);
    if (!isolated)
        return;
    if (!serve_events(fd))
        wind_down(fd);
    /* A thread's end discards pages of its stack. If ours is watched, that would wait for a reader. */
    SYS(close, fd);
}

void reader_dismiss(void)
{
    uint32_t expected = PHASE_FAILING;

    atomic_compare_exchange_strong(&phase, &expected, PHASE_DONE);
}

bool reader_is_failing(void)
{
    return phase == PHASE_FAILING;
}

bool reader_is_below_caller(void)
{
    return service_is_below_caller(&reader);
}

static bool ring_doorbell(void)
{
    return phase != PHASE_READING || SYS(munmap, doorbell, sys_page_size()) == 0;
}

static const struct service_spec reader_spec = {
    .name = "fimrc-watcher",
    .run = run_reader,
    .interrupt = ring_doorbell,
};

struct range reader_doorbell(void)
{
    return range_round((uintptr_t)doorbell, 1, sys_page_size());
}

static enum reader_outcome start_thread(long fd)
{
    event_fd = fd;
    phase = PHASE_STARTING;
    if (!service_start(&reader, &reader_spec))
        return READER_SHORT_OF_RESOURCES;
    while (phase == PHASE_STARTING)
        futex_wait(&phase, PHASE_STARTING, NEVER);
    if (phase != PHASE_DONE)
        return READER_STARTED;
    service_stop(&reader);
    return READER_UNSUPPORTED;
}

enum reader_outcome reader_start(long fd, void (*after_events)(void), void (*on_failure)(void))
{
    ASSERT(!reader.running);
    report_events = after_events;
    report_failure = on_failure;
    doorbell = reserve_memory(1);
    if (!doorbell)
        return READER_SHORT_OF_RESOURCES;
    if (userfaultfd_watch(fd, reader_doorbell()) != 0) {
        unreserve_memory(atomic_exchange(&doorbell, NULL), 1);
        return READER_UNSUPPORTED;
    }

    const enum reader_outcome outcome = start_thread(fd);
    /* To unmap a page that is still watched would wait for a reader, and there is none. */
    if (outcome != READER_STARTED && userfaultfd_unwatch(fd, reader_doorbell()) == 0)
        unreserve_memory(atomic_exchange(&doorbell, NULL), 1);
    return outcome;
}

bool reader_stop(void)
{
    ASSERT(doorbell);
    if (!service_stop(&reader))
        return false;
    /*
     * Only the guard pages are ours to unmap. The doorbell's address may be in use again, or else the reader
     * had failed, and the doorbell may still be watched.
     */
    unreserve_guards(atomic_exchange(&doorbell, NULL), sys_page_size());
    return true;
}

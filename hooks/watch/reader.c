#include "hooks/watch/reader.h"

#include "base/assert.h"
#include "base/clock.h"
#include "base/reserve.h"
#include "base/service.h"
#include "base/syscall.h"
#include "base/userfaultfd.h"
#include "cache/changes.h"
#include "hooks/watch/replaced.h"

#include <linux/userfaultfd.h>
#include <poll.h>

enum { EVENTS_PER_READ = 16 };
enum phase { PHASE_STARTING, PHASE_READING, PHASE_DONE };

static PER_PROCESS struct service reader;
static PER_PROCESS _Atomic uint32_t phase; /* enum phase */
static PER_PROCESS long event_fd;
static PER_PROCESS _Atomic(void *) doorbell;

static void apply_event(const struct uffd_msg *event)
{
    if (event->event == UFFD_EVENT_REMOVE) {
        /* The pages were discarded, but their mapping stays. */
        cache_invalidate((struct range){event->arg.remove.start, event->arg.remove.end}, CAUSE_UNMAPPED);
    } else if (event->event == UFFD_EVENT_UNMAP) {
        mapping_replaced((struct range){event->arg.remove.start, event->arg.remove.end});
    } else if (event->event == UFFD_EVENT_REMAP) {
        const size_t size = event->arg.remap.len;

        mapping_replaced((struct range){event->arg.remap.from, event->arg.remap.from + size});
        mapping_replaced((struct range){event->arg.remap.to, event->arg.remap.to + size});
    }
}

static void read_events(long fd)
{
    struct uffd_msg events[EVENTS_PER_READ] = {0};

    cache_events_begin(); /* This comes before the read, which lets the unmapping thread run on. */
    const long count = SYS(read, fd, events, sizeof events) / (long)sizeof *events;
    for (long i = 0; i < count; i++) {
        apply_event(&events[i]);
        if (reader.stopping && events[i].arg.remove.start == (uintptr_t)doorbell)
            phase = PHASE_DONE;
    }
    cache_events_end();
}

static void run_reader(void)
{
    const long fd = event_fd;
    const bool isolated = userfaultfd_isolate(fd) == 0;

    phase = isolated ? PHASE_READING : PHASE_DONE;
    futex_wake(&phase, 1);
    if (!isolated)
        return;
    while (phase == PHASE_READING) {
        struct pollfd ready = {.fd = (int)fd, .events = POLLIN};

        if (SYS(ppoll, &ready, 1, NULL) > 0)
            read_events(fd);
    }
    /* A thread's end discards pages of its stack. If ours is watched, that would wait for a reader. */
    SYS(close, fd);
}

static void ring_doorbell(void)
{
    if (phase == PHASE_READING)
        SYS(munmap, doorbell, sys_page_size());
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
    if (phase == PHASE_READING)
        return READER_STARTED;
    service_stop(&reader);
    return READER_UNSUPPORTED;
}

enum reader_outcome reader_start(long fd)
{
    ASSERT(!reader.running);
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

void reader_stop(void)
{
    const struct range page = reader_doorbell();

    ASSERT(doorbell);
    service_stop(&reader);
    /* Only the guard pages are left. The doorbell itself is gone, and its address may be in use again. */
    SYS(munmap, page.start - sys_page_size(), sys_page_size());
    SYS(munmap, page.end, sys_page_size());
    doorbell = NULL;
}

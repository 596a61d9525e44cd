#include "shim/ofi/import.h"

#include "base/lock.h"
#include "cache/invalidate.h"
#include "shim/core/libraries.h"

#include <dlfcn.h>
#include <rdma/fi_errno.h>

DEFINE_LOCK(import_lock);
static INHERITED struct fid_mem_monitor monitor;
static INHERITED struct fi_ops_mem_monitor monitor_ops;
static INHERITED open_function *_Atomic imported_into; /* It is NULL while nothing is imported. */
static INHERITED _Atomic(struct fid_mem_monitor *) guest;
static INHERITED void *library_for_guest; /* It keeps libfabric loaded until the guest is closed. */
static INHERITED atomic_bool taken_over;
static INHERITED atomic_bool started;

static int start(struct fid_mem_monitor *unused)
{
    struct fid_mem_monitor *const theirs = guest;
    const int result = theirs ? theirs->export_ops->start(theirs) : 0;

    (void)unused;
    started = result == 0;
    return result;
}

static void stop(struct fid_mem_monitor *unused)
{
    struct fid_mem_monitor *const theirs = guest;

    (void)unused;
    if (theirs)
        theirs->export_ops->stop(theirs);
    started = false;
}

int guest_subscribe(const void *start, size_t size)
{
    struct fid_mem_monitor *const theirs = guest;

    return theirs ? theirs->export_ops->subscribe(theirs, start, size) : 0;
}

bool guest_says_valid(const void *start, size_t size)
{
    struct fid_mem_monitor *const theirs = guest;

    return !theirs || theirs->export_ops->valid(theirs, start, size);
}

static int forward_subscribe(struct fid_mem_monitor *unused, const void *start, size_t size)
{
    (void)unused;
    return guest_subscribe(start, size);
}

/* We make no use of this call ourselves, since libfabric makes it only from 2.1. */
static void forward_unsubscribe(struct fid_mem_monitor *unused, const void *start, size_t size)
{
    struct fid_mem_monitor *const theirs = guest;

    (void)unused;
    if (theirs)
        theirs->export_ops->unsubscribe(theirs, start, size);
}

static bool forward_valid(struct fid_mem_monitor *unused, const void *start, size_t size)
{
    (void)unused;
    return guest_says_valid(start, size);
}

void import_notify(struct range range)
{
    if (started)
        monitor.import_ops->notify(&monitor, (const void *)range.start, range_size(range));
}

/* A guest calls this from its own hooks on the mapping calls. */
static void take_guests_event(struct fid_mem_monitor *unused, const void *start, size_t size)
{
    (void)unused;
    if (taken_over)
        cache_invalidate(range_round((uintptr_t)start, size, 1), CAUSE_UNMAPPED);
    else
        monitor.import_ops->notify(&monitor, start, size);
}

static int import(open_function *libfabric)
{
    struct fid *cache;

    ASSERT_LOCKED(&import_lock);
    monitor_ops = (struct fi_ops_mem_monitor){sizeof monitor_ops,  start,        stop, forward_subscribe,
                                              forward_unsubscribe, forward_valid};
    monitor.fid.fclass = FI_CLASS_MEM_MONITOR;
    monitor.export_ops = &monitor_ops;

    int result = libfabric(FI_VERSION(1, 13), "mr_cache", NULL, 0, 0, &cache, NULL);
    if (result != 0)
        return result;
    result = fi_import_fid(cache, &monitor.fid, 0);
    fi_close(cache);
    if (result == 0)
        imported_into = libfabric;
    return result;
}

static void close_import(void)
{
    ASSERT_LOCKED(&import_lock);
    if (atomic_exchange(&imported_into, NULL))
        fi_close(&monitor.fid);
    started = false;
}

static int close_guest(struct fid *unused)
{
    (void)unused;
    lock_acquire(&import_lock);
    void *const library = library_for_guest;
    if (!taken_over)
        close_import();
    guest = NULL;
    lock_release(&import_lock);
    if (library)
        dlclose(library);
    return 0;
}

static void adopt_guest(struct fid_mem_monitor *newcomer, void *library)
{
    static INHERITED struct fi_ops fid_ops;
    static INHERITED struct fi_ops_mem_notify notify_ops = {sizeof notify_ops, take_guests_event};

    ASSERT_LOCKED(&import_lock);
    fid_ops = *monitor.fid.ops;
    fid_ops.size = sizeof fid_ops;
    fid_ops.close = close_guest;
    newcomer->fid.ops = &fid_ops;
    newcomer->fid.context = monitor.fid.context;
    newcomer->import_ops = &notify_ops;
    library_for_guest = library;
    guest = newcomer;
}

bool import_for_guest(open_function *libfabric, struct fid_mem_monitor *newcomer, int *result)
{
    void *const library = library_hold((const void *)libfabric);

    lock_acquire(&import_lock);
    /* libfabric itself refuses a second monitor, and any once a cache is running. */
    const bool has_room = !guest && !started && (imported_into ? imported_into == libfabric : !taken_over);
    if (has_room)
        *result = imported_into ? 0 : import(libfabric);

    const bool adopted = has_room && *result == 0;
    if (adopted)
        adopt_guest(newcomer, library);
    lock_release(&import_lock);
    if (!adopted && library)
        dlclose(library);
    return has_room;
}

static bool take_over(open_function *libfabric, const struct fi_ops_mem_monitor *answers)
{
    if (imported_into && (taken_over || started || imported_into != libfabric))
        return taken_over && imported_into == libfabric;
    /* FI_MR_CACHE_MONITOR displaces an import that was made before libfabric read it, so we import anew. */
    close_import();
    if (import(libfabric) != 0)
        return false;
    monitor_ops.subscribe = answers->subscribe;
    monitor_ops.valid = answers->valid;
    taken_over = true;
    return true;
}

bool import_take_over(open_function *libfabric, const struct fi_ops_mem_monitor *answers)
{
    lock_acquire(&import_lock);
    const bool first_time = !taken_over;
    const bool ours = take_over(libfabric, answers);
    lock_release(&import_lock);
    /* Closing the import would leave libfabric with no monitor at all, so it stays, and libfabric with it. */
    if (ours && first_time)
        library_hold((const void *)libfabric);
    return ours;
}

bool import_is_in_use(open_function *libfabric)
{
    return taken_over && started && imported_into == libfabric;
}

/* A debug build of libfabric asserts that the import is closed, but a cache that still runs needs it. */
__attribute__((destructor)) static void close_at_exit(void)
{
    if (!taken_over || !lock_try_acquire(&import_lock))
        return;
    if (!started)
        close_import();
    lock_release(&import_lock);
}

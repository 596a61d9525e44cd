/* A monitor of the program's own, such as Open MPI imports. */
#include "tests/programs/guarded/guarded.h"
#include "tests/programs/support/kernel.h"

#include <rdma/fi_ext.h>

static struct {
    struct fid_mem_monitor fid;
    int starts, subscriptions;
    bool vetoes;
} own;

static int own_start(struct fid_mem_monitor *monitor)
{
    EXPECT(monitor == &own.fid);
    own.starts++;
    return 0;
}

static void own_stop(struct fid_mem_monitor *monitor)
{
    EXPECT(monitor == &own.fid);
}

static int own_subscribe(struct fid_mem_monitor *monitor, const void *start, size_t size)
{
    EXPECT(monitor == &own.fid && start && size);
    own.subscriptions++;
    return 0;
}

static void own_unsubscribe(struct fid_mem_monitor *monitor, const void *start, size_t size)
{
    EXPECT(monitor == &own.fid && start && size);
}

static bool own_valid(struct fid_mem_monitor *monitor, const void *start, size_t size)
{
    EXPECT(monitor == &own.fid && start && size);
    return !own.vetoes;
}

static int import_own_monitor(struct fid_mem_monitor *monitor)
{
    static struct fi_ops_mem_monitor ops = {sizeof ops,    own_start,       own_stop,
                                            own_subscribe, own_unsubscribe, own_valid};

    *monitor = (struct fid_mem_monitor){.fid.fclass = FI_CLASS_MEM_MONITOR, .export_ops = &ops};
    return fi_import(FI_VERSION(1, 13), "mr_cache", NULL, 0, 0, &monitor->fid, NULL);
}

/* All of this holds with fimrc and without. */
CASE(own_monitor)
{
    struct fid_mem_monitor second;
    struct fi_info *offers;

    EXPECT_OK(
        fi_getinfo(fi_version(), NULL, NULL, 0, NULL, &offers)); /* This sets libfabric's monitors up. */
    EXPECT_OK(import_own_monitor(&own.fid));
    EXPECT_OK(fi_close(&own.fid.fid));
    EXPECT_OK(import_own_monitor(&own.fid));
    EXPECT_THAT(import_own_monitor(&second), ==, -FI_EBUSY);
    pair = open_pair();

    char *buffer = cached_buffer();
    EXPECT_THAT(own.starts, ==, 1);
    EXPECT_THAT(own.subscriptions, >, 0);

    long pins = device->pins;
    own.fid.import_ops->notify(&own.fid, buffer + PAGE, 1);
    send_from(buffer);
    EXPECT_THAT(device->pins, >, pins);

    buffer = cached_buffer();
    pins = device->pins;
    own.vetoes = true;
    send_from(buffer);
    EXPECT_THAT(device->pins, >, pins);
}

CASE(own_monitor_too_late)
{
    pair = open_pair();
    EXPECT_THAT(import_own_monitor(&own.fid), ==, -FI_EBUSY);
    cached_buffer();
}

/* The program's monitor sees nothing here. */
CASE(replaced_beside_own_monitor)
{
    EXPECT_OK(import_own_monitor(&own.fid));
    replace_between_messages();
}

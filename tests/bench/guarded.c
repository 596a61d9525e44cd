/* A hit in the provider's own cache, whose memory monitor is libfabric's or fimrc. */
#include "tests/bench/worker.h"
#include "tests/fakes/efa/efa.h"
#include "tests/programs/support/kernel.h"

enum { SIZE = 4096 };

static struct fid_domain *domain;
static char *buffers;
static size_t buffer_count, stride;

static double hit(size_t count)
{
    uint64_t random = 1;

    return TIMED(count, register_and_close(domain, buffers + random_below(&random, buffer_count) * stride,
                                           SIZE, FI_SEND | FI_RECV));
}

static void *stay_idle(void *unused)
{
    for (;;)
        pause();
    return unused;
}

/*
 * guarded BUFFERS threaded|alone
 * glibc's locks are cheaper in a process that has never had a second thread, which fimrc's own threads end.
 */
CASE(guarded)
{
    const struct efa_counters *device = efa_counters();

    EXPECT_MSG(device, "the stand-in EFA device is not preloaded");
    if (fi_version() >= FI_VERSION(2, 2))
        skip_program("from libfabric 2.2 EFA does not cache the program's own registrations");
    if (strcmp(argument(1, "threaded"), "threaded") == 0)
        spawn_thread(stay_idle, NULL);
    domain = open_link_with(hints_with("efa", "no-local")).domain;
    buffer_count = number_argument(0, 1);
    stride = stride_for(SIZE);
    buffers = reserve(buffer_count * stride);
    for (size_t i = 0; i < 2 * buffer_count; i++)
        register_and_close(domain, buffers + i / 2 * stride, SIZE, FI_SEND | FI_RECV);

    const long pins = device->pins;
    serve(hit);
    fact("real", (double)(device->pins - pins));
    fact("libfabric_major", FI_MAJOR(fi_version()));
    fact("libfabric_minor", FI_MINOR(fi_version()));
}

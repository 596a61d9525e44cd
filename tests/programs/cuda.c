/* CUDA memory from the stand-in driver, on the pin provider. */
#include "tests/programs/support/support.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#define SIZE (256 * KIB)
#define REAL (pin->counters->registrations)

static struct fid_domain *domain;
static int (*allocate)(char **, size_t), (*allocate_managed)(char **, size_t, unsigned), (*release)(char *);
static enum fi_hmem_iface iface = FI_HMEM_CUDA;
static int device;

static void open_domain(void)
{
    struct fi_info *hints = hints_for("pin");

    hints->caps |= FI_HMEM;
    domain = open_link_with(hints).domain;
}

static char *gpu_block(size_t size)
{
    char *block;

    EXPECT_OK(allocate(&block, size));
    return block;
}

static char *start(void)
{
    void *driver = dlopen("libcuda.so.1", RTLD_NOW);

    EXPECT(driver);
    allocate = dlsym(driver, "cuMemAlloc_v2");
    allocate_managed = dlsym(driver, "cuMemAllocManaged");
    release = dlsym(driver, "cuMemFree_v2");
    open_domain();
    return gpu_block(SIZE);
}

static struct fid_mr *hold(char *buffer, size_t length, uint64_t access)
{
    struct fi_mr_attr attr = {&(struct iovec){buffer, length}, 1, access, .iface = iface,
                              .device.cuda = device};
    struct fid_mr *region;

    EXPECT_OK(fi_mr_regattr(domain, &attr, 0, &region));
    return region;
}

static void send_twice(char *buffer, size_t length, uint64_t access, int byte)
{
    for (int i = 0; i < 2; i++) {
        struct fid_mr *region = hold(memset(buffer, byte + i, length), length, access);

        EXPECT(pin_matches(region, buffer, length));
        must_close(region);
    }
}

CASE(repeat)
{
    char *block = start();

    for (int i = 0; i < 20; i++)
        send_twice(block, SIZE, LOCAL_RIGHTS, i);
    printf("%d\n", (int)REAL);
}

CASE(the_stand_in_replaces_pages_under_one_address)
{
    char *block = start();
    struct fid_mr *region = hold(memset(block, 'A', SIZE), SIZE, FI_SEND);

    EXPECT(!release(block) && gpu_block(SIZE) == block);
    EXPECT(!pin_matches(region, memset(block, 'B', SIZE), SIZE));
}

CASE(reallocate)
{
    char *block = start();

    for (int round = 1; round <= 20; round++) {
        send_twice(block, SIZE, LOCAL_RIGHTS, round);
        EXPECT_THAT(REAL, ==, round);
        EXPECT_THAT(pin->counters->live_regions, ==, 1);
        EXPECT(!release(block) && gpu_block(SIZE) == block);
    }
}

CASE(freed_memory_is_unpinned_with_no_further_call)
{
    char *block = start();

    for (int round = 0; round < 2; round++) {
        send_twice(block, SIZE, FI_SEND, 'A');
        EXPECT_THAT(pin->overlapping(block, SIZE), ==, 1);
        EXPECT(!release(block) && wait_for_unpin(block, SIZE));
        sleep_ms(20); /* the polling stops, and must start again */
        block = gpu_block(SIZE);
    }
}

CASE(pauses)
{
    char *block = start();

    for (int i = 0; i < 3; i++) {
        send_twice(block, SIZE, FI_SEND, i);
        sleep_ms(30);
    }
    EXPECT_THAT(REAL, ==, 1);
}

CASE(a_held_region_outlives_the_free_but_is_not_served_again)
{
    char *block = start();
    struct fid_mr *held = hold(block, SIZE, FI_SEND);

    EXPECT(!release(block) && gpu_block(SIZE) == block);
    send_twice(block, SIZE, FI_SEND, 'A');
    EXPECT_THAT(real_region(held).serial, ==, 1);
    must_close(held);
    EXPECT_THAT(pin->counters->live_regions, ==, 1);
}

static char *freed;

static void expect_none_stale(enum pin_event event, void *start, size_t length)
{
    EXPECT(event != PIN_BEFORE_REGISTER || !pin->overlapping(freed, SIZE));
}

CASE(stale_regions_close_before_any_real_registration)
{
    char on_stack[KIB], *hosts[] = {map_filled(KIB, 0), on_stack};

    freed = start();
    for (int i = 0; i < 2; i++) {
        pin->settings->callback = NULL;
        send_twice(freed, SIZE, FI_SEND, 'A');
        pin->settings->callback = expect_none_stale;
        EXPECT_OK(release(freed));
        register_and_close(domain, hosts[i], KIB, FI_SEND);
        freed = gpu_block(SIZE);
    }
    EXPECT_THAT(REAL, ==, 4);
}

/* usage: slices local|remote. Prints the real registrations for four slices, and their bytes. */
CASE(slices)
{
    char *block = start();

    gpu_block(SIZE);
    for (int i = 0; i < 4; i++)
        send_twice(block + i * SIZE / 4, KIB, strcmp(argument(0, ""), "remote") ? FI_SEND : FI_REMOTE_READ,
                   i);
    printf("%d %dK\n", (int)REAL, (int)(pin->counters->total_bytes / KIB));
}

CASE(a_refused_widening_falls_back_to_the_request)
{
    char *block = start();

    pin->settings->max_length = KIB;
    send_twice(block, KIB, FI_SEND, 'A');
    EXPECT_THAT(REAL, ==, 1);
}

CASE(devices_do_not_share_regions)
{
    char *block = start();

    for (int i = 0; i < 4; i++) {
        device = i % 2;
        send_twice(block, SIZE, FI_SEND, i);
    }
    EXPECT_THAT(REAL, ==, 2);
}

static void *churn(void *seed)
{
    uint64_t state = (uintptr_t)seed;

    for (int i = 0; i < 150; i++) {
        size_t size = (1 + random_below(&state, 4)) * 32 * KIB;
        char *block = gpu_block(size);

        send_twice(block + random_below(&state, KIB), 8 * KIB, FI_SEND, 1 + random_below(&state, 200));
        EXPECT_OK(release(block));
    }
    return NULL;
}

CASE(threads_that_reuse_each_others_addresses_send_their_own_bytes)
{
    pthread_t threads[4];

    start();
    for (uintptr_t i = 0; i < 4; i++)
        EXPECT_OK(pthread_create(&threads[i], NULL, churn, (void *)i));
    for (int i = 0; i < 4; i++)
        EXPECT_OK(pthread_join(threads[i], NULL));
    EXPECT_SOON(pin->counters->live_regions == 0);
}

/* usage: uncacheable KIND */
CASE(uncacheable)
{
    const char *kind = argument(0, "");
    char *block = start();

    if (!strcmp(kind, "managed memory"))
        EXPECT_OK(allocate_managed(&block, SIZE, 1));
    if (!strcmp(kind, "a range over two allocations"))
        block = gpu_block(SIZE) - SIZE / 2;
    if (!strcmp(kind, "freed memory"))
        EXPECT_OK(release(block));
    if (!strcmp(kind, "host memory said to be CUDA memory"))
        block = map_filled(SIZE, 0);
    if (!strcmp(kind, "another kind of device"))
        iface = FI_HMEM_ZE;
    if (!strcmp(kind, "CUDA memory said to be host memory"))
        iface = FI_HMEM_SYSTEM;
    send_twice(block, SIZE, FI_SEND, 'A');
    EXPECT(REAL == 2 && pin->counters->live_regions == 0);
}

CASE(host_memory_does_not_load_the_driver)
{
    open_domain();
    iface = FI_HMEM_SYSTEM;
    send_twice(map_filled(SIZE, 0), SIZE, FI_SEND, 'A');
    EXPECT(REAL == 1 && !dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD));
}

CASE(no_driver)
{
    if (dlopen("libcuda.so.1", RTLD_LAZY))
        skip_program("a CUDA driver is installed");
    open_domain();
    send_twice(map_filled(SIZE, 0), SIZE, FI_SEND, 'A');
}

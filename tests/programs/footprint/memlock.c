/* Programs that fit under a memlock limit without fimrc. */
#include "tests/programs/footprint/shared.h"
#include "tests/programs/support/endpoints.h"

#include <infiniband/verbs.h>
#include <sys/prctl.h>
#include <sys/resource.h>

enum { FIRST_SPARE_UID = 100000 };

static void set_memlock_limit(rlim_t bytes)
{
    if (setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){bytes, bytes}) != 0)
        skip_program("the memlock limit is below %lu bytes", (unsigned long)bytes);
}

/* The kernel counts pinned pages by user, and holds root to no limit. */
static void drop_privileges(void)
{
    if (getuid() == 0 && setuid(FIRST_SPARE_UID + getpid()) == 0)
        prctl(PR_SET_DUMPABLE, 1);
}

static void submit_to_memlock_limit(const char *provider, rlim_t bytes)
{
    struct fi_info *loads_the_provider;

    set_memlock_limit(bytes);
    EXPECT_OK(fi_getinfo(FI_VERSION(1, 17), NULL, NULL, 0, hints_for(provider), &loads_the_provider));
    drop_privileges();
}

static void start_under_memlock_limit(rlim_t bytes)
{
    submit_to_memlock_limit("pin", bytes);
    start();
}

CASE(slices_under_a_memlock_limit)
{
    struct fid_mr *regions[200];

    start_under_memlock_limit(8 * MIB);
    char *block = filled_block(1000 * KIB);
    for (int i = 0; i < 200; i++)
        EXPECT_OK(
            fi_mr_reg(domain, block + i * 4 * KIB, 4 * KIB, LOCAL_RIGHTS, 0, 0, 0, &regions[i], &regions[i]));
}

CASE(a_slice_and_a_large_region_under_a_memlock_limit)
{
    char *mapping = map_filled(10 * MIB, 1);

    start_under_memlock_limit(8 * MIB);
    register_and_close(domain, mapping, 3 * MIB, LOCAL_RIGHTS);
    must_register(domain, mapping, 64, LOCAL_RIGHTS);
    must_register(domain, mapping + 4 * MIB, 6 * MIB, LOCAL_RIGHTS);
}

/* verbs asks for the capability at each registration. io_uring asks only once, so a setting stands in. */
CASE(a_daemon_that_drops_its_privileges_under_a_memlock_limit)
{
    char *mapping = map_filled(10 * MIB, 1);

    set_memlock_limit(8 * MIB);
    start();
    register_and_close(domain, mapping, 6 * MIB, LOCAL_RIGHTS);
    drop_privileges();
    pin->settings->max_bytes = 8 * MIB;
    must_register(domain, mapping, 64, LOCAL_RIGHTS);
    must_register(domain, mapping + 6 * MIB, 4 * MIB, LOCAL_RIGHTS);
}

static void leave_half_the_limit_idle(struct fid_domain *on)
{
    register_and_close(on, map_filled(4000 * KIB, 1), 4000 * KIB, LOCAL_RIGHTS);
}

/* usage: efa_makes_its_pools HINTS same|other. EFA registers them by itself, and aborts if it cannot. */
CASE(efa_makes_its_pools)
{
    char *message = map_filled(PAGE, 1);
    struct fi_context2 contexts[2];

    submit_to_memlock_limit("efa", 8 * MIB);
    if (argument_is(1, "other"))
        leave_half_the_limit_idle(open_link_with(hints_with("efa", argument(0, ""))).domain);

    struct connection pair = open_endpoints(hints_with("efa", argument(0, "")));
    if (argument_is(1, "same"))
        leave_half_the_limit_idle(pair.link.domain);

    void *descriptor = fi_mr_desc(must_register(pair.link.domain, message, PAGE, LOCAL_RIGHTS));
    POST(&pair, fi_recv(pair.target, message + 64, 64, descriptor, 0, &contexts[0]));
    POST(&pair, fi_send(pair.initiator, message, 64, descriptor, 0, &contexts[1]));
    EXPECT(await_completion(&pair));
    EXPECT(await_completion(&pair));
}

CASE(another_library_registers_through_libibverbs)
{
    submit_to_memlock_limit("efa", 8 * MIB);
    leave_half_the_limit_idle(open_link("efa").domain);

    struct ibv_pd *pd = ibv_alloc_pd(ibv_open_device(ibv_get_device_list(NULL)[0]));
    errno = 0;
    EXPECT(ibv_reg_mr(pd, map_filled(5 * MIB, 1), 5 * MIB, IBV_ACCESS_LOCAL_WRITE));
    EXPECT_THAT(errno, ==, 0);
}

static char *buffer;

static void *use_buffer(void *unused)
{
    register_and_close(domain, buffer, PAGE, LOCAL_RIGHTS);
    return unused;
}

/* The device of the plugin pinned_queues asks this. It has room while no region is open. */
static bool has_room(void)
{
    if (argument_is(0, "beside_a_sender"))
        pthread_join(spawn_thread(use_buffer, NULL), NULL);
    return pin->counters->live_regions == 0;
}

/* usage: makes_queues_that_need_pins alone|beside_a_sender */
CASE(makes_queues_that_need_pins)
{
    struct ibv_context context = {.abi_compat = has_room};
    struct ibv_pd pd = {.context = &context};

    buffer = map_filled(PAGE, 1);
    start();
    use_buffer(NULL);
    EXPECT(ibv_create_cq(&context, 1, NULL, NULL, 0));
    use_buffer(NULL);
    EXPECT(ibv_create_qp(&pd, NULL));
    use_buffer(NULL);
    EXPECT(ibv_create_srq(&pd, NULL));

    use_buffer(NULL);
    EXPECT_THAT(pin->counters->live_regions, ==, 1);
    must_register(domain, buffer, PAGE, LOCAL_RIGHTS);
    EXPECT(!ibv_create_qp(&pd, NULL));
    EXPECT_THAT(errno, ==, ENOMEM);
}

/* The ground that the other suites stand on: the pin provider, libfabric 2.x and the emulated machine. */
#include "tests/harness/harness.h"

static const char *const behaviours[] = {
    "shows_replaced_pages_as_old_bytes",  "holds_a_peer_to_range_rights_and_lifetime",
    "counts_and_refuses_on_demand",       "holds_more_regions_than_one_ring",
    "serves_threads_and_forked_children",
};

TEST_EACH(the_pin_provider, ANY_HOST, behaviours)
{
    passes(run_plain("provider %s", behaviours[row]));
}

TEST(libfabric_2_is_the_one_loaded, HOST_2)
{
    passes(run_plain("FI_PIN_PAGES=no provider opens pin 2"));
}

TEST(the_emulated_machine_has_verbs, ANY_RDMA)
{
    passes(run_shell("provider opens verbs %d || exit 1", place == RDMA_2 ? 2 : 1));
}

TEST(a_program_that_hangs_is_killed_and_reported, HOST)
{
    struct run run = run_plain("TIMEOUT=1 sleep 100");

    EXPECT(run.timed_out && run.status);
}

TEST(the_runner_counts_skips_and_failures, HOST)
{
    const char *one = "--host provider/the_pin_provider/shows_replaced_pages_as_old_bytes";
    struct run run =
        passes(run_plain("LIBFABRIC2=/nonexistent without_io_uring \"$BUILD/tests/run\" %s", one));

    EXPECT_CONTAINS(run.out, "io_uring is blocked");
    EXPECT_CONTAINS(run.out, "no libfabric 2.x");
    EXPECT_CONTAINS(run.out, "\n0 passed, 0 failed, 2 skipped\n");

    /* A copy of the runner finds no programs beside it. */
    run = run_shell(
        "mkdir tests; cp \"$BUILD/tests/run\" tests; PATH=/nonexistent LIBFABRIC2=/nonexistent tests/run %s",
        one);
    EXPECT_THAT(run.status, ==, 1);
    EXPECT_CONTAINS(run.out, "\n0 passed, 1 failed, 1 skipped\n");
}

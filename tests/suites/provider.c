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
    struct run run = passes(
        run_plain("TEST_NO_SKIPS= LIBFABRIC2=/nonexistent without_io_uring \"$BUILD/tests/run\" %s", one));

    EXPECT_CONTAINS(run.out, "io_uring is blocked");
    EXPECT_CONTAINS(run.out, "no libfabric 2.x");
    EXPECT_CONTAINS(run.out, "\n0 passed, 0 failed, 2 skipped\n");

    /* A copy of the runner finds no programs beside it. */
    run = run_shell("mkdir tests; cp \"$BUILD/tests/run\" tests; TEST_NO_SKIPS= PATH=/nonexistent "
                    "LIBFABRIC2=/nonexistent tests/run %s",
                    one);
    EXPECT_THAT(run.status, ==, 1);
    EXPECT_CONTAINS(run.out, "\n0 passed, 1 failed, 1 skipped\n");
}

TEST(a_skip_fails_the_run_only_where_skips_are_forbidden, HOST)
{
    const char *command = "LIBFABRIC2=/nonexistent \"$BUILD/tests/run\" provider/libfabric_2_is";
    struct run run = run_plain("TEST_NO_SKIPS=1 %s", command);

    EXPECT_THAT(run.status, ==, 1);
    EXPECT_CONTAINS(run.out, "no libfabric 2.x");
    EXPECT_CONTAINS(run.out, "\n0 passed, 0 failed, 1 skipped\n");
    passes(run_plain("TEST_NO_SKIPS= %s", command));
}

TEST(a_skipped_way_of_replacing_pages_is_a_fault_only_where_skips_are_forbidden, HOST)
{
    /* Without io_uring the pin provider can still count, but this way cannot run. */
    const char *command = "FI_PIN_PAGES=no without_io_uring stale pin uring_madvise";
    struct run run = run_preloaded("TEST_NOTES=notes TEST_NO_SKIPS=1 %s", command);

    EXPECT_THAT(run.status, ==, 1);
    EXPECT_CONTAINS(run.err, "uring_madvise skipped");
    passes(run_preloaded("TEST_NOTES=notes TEST_NO_SKIPS= %s", command));
}

TEST(a_pattern_that_matches_nothing_is_an_error_beside_one_that_matches, HOST)
{
    struct run run = run_plain("\"$BUILD/tests/run\" provider/a_program_that_hangs provider/renamed");

    EXPECT_THAT(run.status, ==, 2);
    EXPECT_TEXT(run.err, "run: no test matches provider/renamed\n");

    run = run_plain("stale pin control renamed");
    EXPECT_THAT(run.status, ==, 1);
    EXPECT_CONTAINS(run.err, "no way matches renamed");
}

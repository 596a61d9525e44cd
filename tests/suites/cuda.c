/* FIMRC_CUDA, against a stand-in driver. None of this has run with a GPU. */
#include "tests/harness/harness.h"

#define STAND_IN                                                                                             \
    "LD_LIBRARY_PATH=\"$BUILD/tests/cuda${LD_LIBRARY_PATH:+:}$LD_LIBRARY_PATH\" FIMRC_IDLE_TIMEOUT=never "
#define CACHED STAND_IN "FIMRC_CUDA=yes "

TEST(the_stand_in_replaces_pages_under_one_address, HOST)
{
    passes(run_plain(STAND_IN "cuda the_stand_in_replaces_pages_under_one_address"));
}

TEST(a_repeated_buffer_is_registered_once, ANY_HOST)
{
    struct run run = passes(run_preloaded(CACHED "cuda repeat"));

    EXPECT_TEXT(run.out, "1\n");
    EXPECT_COUNTER(run, "totals.hits", ==, 39);
}

TEST(without_the_option_it_passes_through_and_the_report_names_the_option, HOST)
{
    struct run run = passes(run_preloaded(STAND_IN "cuda repeat"));

    EXPECT_TEXT(run.out, "40\n");
    EXPECT_COUNTER(run, "bypasses.cuda_memory", ==, 40);
    EXPECT_CONTAINS(passes(run_preloaded(STAND_IN "FIMRC_STATS=stderr cuda repeat")).err, "FIMRC_CUDA=yes");
}

TEST(observing_changes_no_call_and_counts_the_hits, HOST)
{
    struct run run = passes(run_preloaded(CACHED "FIMRC_MODE=observe cuda repeat"));

    EXPECT_TEXT(run.out, "40\n");
    EXPECT_COUNTER(run, "totals.hits", ==, 39);
}

TEST(a_new_allocation_at_an_old_address_gets_a_new_registration, ANY_HOST)
{
    struct run run = passes(run_preloaded(CACHED "cuda reallocate"));

    EXPECT_COUNTER(run, "totals.hits", ==, 20);
    EXPECT_COUNTER(run, "misses.freed", ==, 19);
    EXPECT_COUNTER(run, "totals.invalidations", >=, 19);
}

TEST(polling_ends_no_live_region_even_if_the_driver_refuses_that_thread, HOST)
{
    passes(run_preloaded(CACHED "cuda pauses"));
    passes(run_preloaded(CACHED "MAIN_THREAD_ONLY=1 cuda pauses"));
    passes(run_preloaded(CACHED "MAIN_THREAD_ONLY=1 cuda reallocate"));
}

static const char *const promises[] = {
    "freed_memory_is_unpinned_with_no_further_call",
    "a_held_region_outlives_the_free_but_is_not_served_again",
    "stale_regions_close_before_any_real_registration",
    "a_refused_widening_falls_back_to_the_request",
    "devices_do_not_share_regions",
    "threads_that_reuse_each_others_addresses_send_their_own_bytes",
    "host_memory_does_not_load_the_driver",
};

TEST_EACH(when_cached, HOST, promises)
{
    passes(run_preloaded(CACHED "cuda %s", promises[row]));
}

TEST(a_miss_widens_to_the_allocation_where_rights_allow, HOST)
{
    EXPECT_TEXT(passes(run_preloaded(CACHED "FIMRC_MAX_BYTES=4M cuda slices local")).out, "1 256K\n");
    EXPECT_TEXT(passes(run_preloaded(CACHED "cuda slices remote")).out, "4 4K\n");
    EXPECT_TEXT(passes(run_preloaded(CACHED "FIMRC_REMOTE=cover cuda slices remote")).out, "1 256K\n");
    EXPECT_TEXT(passes(run_preloaded(CACHED "FIMRC_WIDEN=no cuda slices local")).out, "4 4K\n");
}

static const struct {
    const char *name, *counter;
} uncacheable[] = {
    {"managed memory", "bypasses.device_memory"},
    {"a range over two allocations", "bypasses.device_memory"},
    {"freed memory", "bypasses.device_memory"},
    {"host memory said to be CUDA memory", "bypasses.device_memory"},
    {"another kind of device", "bypasses.device_memory"},
    {"CUDA memory said to be host memory", "totals.bypasses"},
};

TEST_EACH(passes_through, HOST, uncacheable)
{
    struct run run = passes(run_preloaded(CACHED "cuda uncacheable '%s'", uncacheable[row].name));

    EXPECT_COUNTER(run, uncacheable[row].counter, ==, 2);
}

TEST(a_missing_driver_gets_one_warning_and_no_caching, HOST)
{
    struct run run = passes(run_preloaded("FIMRC_CUDA=yes cuda no_driver"));

    EXPECT_CONTAINS(run.err, "CUDA memory is not cached: libcuda.so.1");
    EXPECT_TEXT(strchr(run.err, '\n'), "\n");
    EXPECT_COUNTER(run, "bypasses.device_memory", ==, 2);
}

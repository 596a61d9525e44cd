/* Narrow windows and unusual neighbours. */
#include "tests/suites/checks.h"

TEST(a_hole_made_while_a_mapping_is_being_watched_is_not_taken_for_watched, HOST)
{
    passes(run_preloaded(PATIENT "FIMRC_USERFAULTFD=yes safety holes_a_mapping_as_it_is_watched"));
}

TEST(a_heap_that_regrows_while_it_is_being_watched_is_not_taken_for_watched, HOST | RDMA)
{
    passes(run_preloaded(PATIENT "safety trims_and_regrows_the_heap_as_it_is_watched"));
    passes(run_preloaded(PATIENT "safety without query safety trims_and_regrows_the_heap_as_it_is_watched"));
}

TEST(the_reaper_does_not_need_the_loaders_lock, RDMA)
{
    passes(run_preloaded("safety closes_its_domain_inside_dlclose $PLUGINS/calls_back.so"));
}

TEST(exit_from_a_handler_that_interrupts_a_hit_does_not_hang, HOST)
{
    passes(run_preloaded("TIMEOUT=30 FIMRC_STATS=stderr safety exits_from_a_handler_during_hits"));
}

TEST(a_thread_that_only_opens_a_fabric_takes_the_reporter_with_it, HOST)
{
    passes(run_preloaded("FIMRC_STATS_INTERVAL=10s safety opens_a_fabric_after_main_has_ended"));
}

static const char *const allocations[] = {"malloc", "realloc"};

TEST_EACH(a_closed_key_on_a_software_provider_reaches_nothing_from, HOST, allocations)
{
    passes(run_preloaded(PATIENT
                         "FI_PIN_PAGES=no FIMRC_MAX_BYTES=1G safety allocates_where_a_closed_key_points %s",
                         allocations[row]));
}

TEST(the_cache_underneath_is_bypassed_even_if_the_environment_says_it_is_off, ANY_RDMA)
{
    EXPECT_COUNTER(passes(run_preloaded("safety turns_libfabrics_cache_off_too_late")), "totals.hits", ==, 1);
}

TEST(a_region_that_the_provider_shares_stays_open_for_each_holder, HOST)
{
    struct run run = passes(run_preloaded("FIMRC_STATS=stderr safety has_a_provider_that_shares_regions"));

    EXPECT_CONTAINS(run.err, "a cache of its own");
}

TEST(a_parked_block_goes_only_to_its_own_size_class_under_jemalloc, HOST)
{
    passes(run_preloaded(
        "FIMRC_FREE=keep LD_PRELOAD=$LIBFIMRC:libjemalloc.so.2 safety gets_blocks_of_the_class_it_asks_for"));
}

TEST(new_throws_in_a_c_programs_plugin_with_its_own_runtime, HOST)
{
    passes(run_preloaded("safety loads_cxx_that_runs_out_of_memory $PLUGINS/thrower.so"));
}

TEST(verify_notices_that_the_descriptor_is_gone, HOST)
{
    passes(run_preloaded("FIMRC_VERIFY=yes safety verifies_after_losing_its_descriptor"));
}

TEST(a_block_whose_protection_was_changed_is_not_parked, HOST)
{
    EXPECT_COUNTER(passes(run_preloaded("FIMRC_MAX_BYTES=1G safety guards_the_end_of_each_block")),
                   "totals.parked", ==, 0);
}

TEST(every_parked_block_that_goes_to_another_use_is_unpinned, HOST)
{
    passes(run_preloaded(PATIENT "safety keeps_many_parked_blocks_for_other_uses"));
}

static const char *const growths[] = {"arena", "mappings"};

TEST_EACH(watching_leaves_the_number_of_mappings_bounded_in_growing, HOST, growths)
{
    passes(run_preloaded("FIMRC_MAX_REGIONS=64 safety grows_a_page_at_a_time %s", growths[row]));
}

TEST(mremap_works_across_the_pieces_that_watching_leaves, HOST | RDMA)
{
    passes(run_preloaded("safety remaps_two_pieces"));
}

TEST(no_mremap_keeps_the_watcher_from_stopping, HOST)
{
    passes(run_preloaded("TIMEOUT=20 safety fails_to_remap_every_page"));
}

/* The cost of a hit in kind, not in time, and hits across threads and processes. */
#include "tests/harness/harness.h"

TEST(a_hit_makes_no_system_call_allocates_nothing_and_keeps_errno, ANY_HOST)
{
    passes(run_preloaded("FIMRC_IDLE_TIMEOUT=1000s hit is_silent"));
}

TEST(a_hit_goes_ahead_while_another_thread_is_stopped_in_one, HOST)
{
    passes(run_preloaded("FIMRC_IDLE_TIMEOUT=never hit waits_for_no_other_thread"));
}

TEST(a_region_may_be_closed_on_another_thread, ANY_HOST)
{
    EXPECT_COUNTER(passes(run_preloaded("hit may_be_closed_on_another_thread")), "totals.hits", ==, 60);
}

TEST(threads_that_close_each_others_regions_are_counted_exactly, HOST)
{
    struct run run = passes(run_preloaded("hit is_shared_among_threads"));

    EXPECT_COUNTER(run, "totals.requests", ==, 16000);
    EXPECT_COUNTER(run, "totals.hits", >=, 15600);
}

TEST(a_forked_child_starts_with_an_empty_table, ANY_HOST)
{
    passes(run_preloaded("hit is_not_inherited"));
}

TEST(a_child_closes_a_region_that_it_held_and_then_its_domain, HOST)
{
    passes(run_plain("hit a_child_may_close_what_it_held"));
    passes(run_preloaded("hit a_child_may_close_what_it_held"));
}

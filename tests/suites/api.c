/* fimrc.h, with the library and without. */
#include "tests/suites/checks.h"

static const struct {
    const char *name, *compiler;
} languages[] = {
    {"c99", "cc -std=c99"},
    {"c17 and no PIE", "cc -std=gnu17 -O2 -no-pie -fno-pie"},
    {"c++11", "c++ -x c++ -std=c++11"},
    {"c++20", "c++ -x c++ -std=c++20 -O2"},
};

TEST_EACH(a_program_runs_with_and_without_the_library_as, HOST, languages)
{
    passes(run_shell("%s -pedantic -Wall -Wextra -Wconversion -Wshadow -Werror -I\"$ROOT/include\" "
                     "\"$ROOT/tests/suites/fixtures/every_call.c\" -ldl",
                     languages[row].compiler));
    EXPECT_TEXT(passes(run_plain("./a.out")).out, "absent\n");

    struct run run = passes(run_preloaded("./a.out"));
    EXPECT_TEXT(run.out, "loaded\n");
    EXPECT_TEXT(run.err, "");
    EXPECT(run.report == NULL);
}

TEST(the_example_runs_with_and_without_the_library, HOST)
{
    passes(run_shell("cc -Wall -Wextra -Werror -I\"$ROOT/include\" \"$ROOT/examples/pool.c\" -lfabric -ldl"));
    EXPECT_TEXT(passes(run_plain("./a.out")).out, "fimrc is not loaded\n");

    struct run run = passes(run_preloaded("./a.out"));
    EXPECT_TEXT(run.out, "96 hits\n");
    EXPECT_CONTAINS(run.err, "state=pinned rights=remote_read");
}

TEST(a_pinned_range_outlasts_the_idle_timeout_until_its_last_unpin, ANY_HOST)
{
    struct run run = passes(run_preloaded("FIMRC_IDLE_TIMEOUT=20ms api pin_against_time"));

    EXPECT_COUNTER(run, "totals.hits", ==, 2);
    EXPECT_COUNTER(run, "totals.expirations", ==, 4);
}

static const char *const limits[] = {"FIMRC_MAX_BYTES=4K", "FIMRC_MAX_REGIONS=0"};

TEST_EACH(a_pinned_range_is_exempt_from, HOST, limits)
{
    EXPECT_COUNTER(passes(run_preloaded(PATIENT "%s api pin_against_limits", limits[row])), "totals.hits", ==,
                   4);
}

TEST(an_excluded_range_is_closed_at_once_and_passes_through_until_it_is_included, HOST)
{
    EXPECT_COUNTER(passes(run_preloaded(PATIENT "api exclude")), "bypasses.excluded", ==, 3);
}

TEST(an_allocator_can_invalidate_what_no_hook_sees, ANY_HOST)
{
    struct run run = passes(run_preloaded(PATIENT "FIMRC_SHARED_MEMORY=yes api invalidate"));

    EXPECT_COUNTER(run, "totals.invalidations", ==, 2);
    EXPECT_COUNTER(run, "misses.freed", ==, 1);
}

TEST(a_flush_closes_all_but_the_pinned_and_waits_for_no_holder, HOST)
{
    EXPECT_COUNTER(passes(run_preloaded(PATIENT "api flush")), "misses.flushed", ==, 1);
}

TEST(counters_have_their_names_in_the_report, HOST)
{
    struct run run = passes(
        run_preloaded(PATIENT "api counters requests hits totals.hits misses.first_use bypasses.stack"));

    EXPECT_TEXT(run.out, "6\n4\n4\n1\n1\n");
    EXPECT_COUNTER(run, "totals.hits", ==, 4);
    EXPECT_COUNTER(run, "misses.first_use", ==, 1);
    EXPECT_COUNTER(run, "bypasses.stack", ==, 1);
}

TEST(a_dump_has_one_line_for_each_region, HOST)
{
    struct run run = passes(run_preloaded(PATIENT "api dump"));

    EXPECT_TEXT(run.err, run.out);
}

TEST(misuse_returns_an_error_and_leaves_the_cache_working, HOST)
{
    EXPECT_COUNTER(passes(run_preloaded(PATIENT "api misuse")), "totals.hits", ==, 1);
    passes(run_preloaded("FIMRC_MODE=off api misuse"));
    passes(run_preloaded("FIMRC_MODE=observe api misuse"));
}

static const char *const promises[] = {
    "pinned_memory_is_still_never_stale",
    "a_pinned_region_gives_way_to_a_full_provider_and_to_its_domains_close",
    "widening_stops_short_of_an_excluded_range",
    "invalidating_is_safe_in_a_signal_handler",
    "a_dump_that_cannot_be_written_returns_the_error",
    "errno_survives_the_providers_closes",
    "a_forked_childs_calls_leave_the_parents_regions_alone",
    "threads_may_call_it_all_at_once",
};

TEST_EACH(when_loaded, HOST, promises)
{
    passes(run_preloaded(PATIENT "api %s", promises[row]));
}

TEST(the_manual_and_the_docs_name_every_call, HOST)
{
    struct run run = passes(run_shell(
        "cd \"$ROOT\"; calls=$(sed -n 's/^static inline int \\(fimrc_[a-z]*\\).*/\\1/p' include/fimrc.h)\n"
        "for call in $calls; do grep -L $call man/fimrc.3 docs/api.md; done 2>&1; wc -w <<<$calls"));

    EXPECT_TEXT(run.out, "9\n");
}

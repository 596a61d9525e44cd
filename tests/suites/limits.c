/* Exhaustion ends in an uncached call or in the provider's own error. */
#include "tests/suites/checks.h"

#include <unistd.h>

#define UNLIMITED PATIENT "FIMRC_MAX_BYTES=unlimited FIMRC_MAX_REGIONS=unlimited "

static void expect_made_way(struct run run)
{
    EXPECT_COUNTER(passes(run), "totals.exhaustions", >, 0);
    EXPECT_COUNTER(run, "bypasses.failed", ==, 1);
}

TEST(what_fits_the_memlock_limit_alone_succeeds, HOST)
{
    if (geteuid())
        skip("io_uring counts pinned memory by user, so the other tests would use up the limit");
    expect_made_way(run_preloaded(UNLIMITED "safety meets_the_memlock_limit pin"));
}

TEST(what_fits_the_memlock_limit_alone_succeeds_on_verbs, ANY_RDMA)
{
    expect_made_way(run_preloaded(UNLIMITED "safety meets_the_memlock_limit verbs"));
}

static const char *const errors[] = {"ENOMEM", "ENOSPC"};

TEST_EACH(what_fits_the_region_limit_alone_succeeds, HOST, errors)
{
    expect_made_way(run_preloaded(UNLIMITED "safety meets_the_region_limit pin %s", errors[row]));
}

static const char *const moments[] = {"from_the_start", "once_the_domain_is_open"};

TEST_EACH(calls_work_with_no_memory_for_the_tables, HOST, moments)
{
    passes_either_way("", text_of("has_no_memory_to_spare %s", moments[row]));
}

TEST(calls_pass_through_when_no_thread_can_start, HOST)
{
    EXPECT_COUNTER(passes_either_way("", "can_start_no_thread"), "bypasses.no_resources", >, 0);
}

TEST(calls_pass_through_until_a_descriptor_is_free, HOST)
{
    EXPECT_COUNTER(passes_either_way("", "has_no_descriptor_to_spare"), "totals.bypasses", >, 1);
}

TEST(calls_pass_through_without_proc, HOST)
{
    struct run run = passes_either_way("", "has_no_proc");

    expect_layer(run, "mapping_kinds", false, "/proc");
    EXPECT_COUNTER(run, "totals.hits", ==, 0);
}

static const struct {
    const char *name, *arguments;
} refusals[] = {
    {"from the start", "without membarrier safety loses_membarrier"},
    {"later", "loses_membarrier"},
};

TEST_EACH(caching_carries_on_when_membarrier_is_refused, HOST, refusals)
{
    EXPECT_COUNTER(passes_either_way("", refusals[row].arguments), "totals.hits", >, 250);
}

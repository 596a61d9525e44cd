/*
 * The ways of replacing pages and the stress test, on a provider's own cache with fimrc as its monitor.
 * verbs' cache is the code that cxi's is too. EFA's serves the program's own calls up to libfabric 2.1.
 */
#include "tests/suites/checks.h"

#include <inttypes.h>
#include <stdlib.h>

#define GUARDED_VERBS "FI_PROVIDER=verbs FIMRC_PROVIDERS=^verbs FIMRC_MONITOR=yes "
#define GUARDED_EFA "STALE_HINTS=no-local FIMRC_MONITOR=yes "

static const struct {
    const char *name, *settings, *sample;
} paces[] = {
    {"at once", "", "race_asm_munmap uring_madvise 'mremap_*' 'stack_of_*'"},
    {"settled", "STALE_SETTLE=1", "free_mmapped realloc_move 'asm_m*d*' 'file_*' fork_after"},
};

static void expect_ways_pass(const char *settings, const char *pace, const char *provider, const char *ways)
{
    struct run run = run_preloaded(STALE_SETTINGS "%s %s STALE_ALLOW=read_only stale %s control %s", settings,
                                   pace, provider, ways);
    const char *verdicts = run.out;

    run.out = ""; /* A failure shows the faults alone. */
    passes(run);
    EXPECT_CONTAINS(verdicts, "control ok");
}

/* These runs are slow, so they take a sample of the ways. `make stale-matrix` has them take all. */
static const char *ways_for(int row)
{
    return getenv("STALE_EVERY_WAY") ? "'*'" : paces[row].sample;
}

TEST_EACH(nothing_is_stale_or_left_pinned_on_verbs, ANY_RDMA, paces)
{
    expect_ways_pass(GUARDED_VERBS, paces[row].settings, "verbs", ways_for(row));
}

TEST_EACH(nothing_is_stale_or_left_pinned_on_efa, EFA, paces)
{
    expect_ways_pass(GUARDED_EFA, paces[row].settings, "efa", ways_for(row));
}

static void expect_stress_to_pass(const char *settings, const char *provider, int operations)
{
    const struct run run = passes(run_preloaded(PATIENT "%s stress runs %d %" PRIu64 " watched %s", settings,
                                                operations, test_seed(), provider));

    EXPECT_COUNTER(run, "totals.hits", ==, 0);
    EXPECT_COUNTER(run, "totals.subscriptions", >, 0);
    EXPECT_COUNTER(run, "totals.stale_stopped", >, 0);
    note("%s, %lld subscriptions, %lld stale entries stopped", strsep(&(char *){run.out}, "\n"),
         counter(run.report, "totals.subscriptions"), counter(run.report, "totals.stale_stopped"));
}

TEST(no_byte_is_stale_under_stress_on_verbs, ANY_RDMA)
{
    expect_stress_to_pass(GUARDED_VERBS, "verbs", getenv("STALE_EVERY_WAY") ? 20000 : 3000);
}

TEST(no_byte_is_stale_under_stress_on_efa, EFA)
{
    expect_stress_to_pass("", "efa", 5000);
}

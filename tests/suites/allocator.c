/* A program keeps the allocator that it would have had without fimrc. */
#include "tests/suites/checks.h"

TEST(a_plugin_keeps_its_own_operator_new, HOST)
{
    passes(run_plain("bystander runs_plugin $PLUGINS/own_new.so"));
    passes(run_preloaded("bystander runs_plugin $PLUGINS/own_new.so"));
}

TEST(only_userfaultfd_allows_caching_under_an_unknown_allocator_with_its_own_delete, HOST)
{
    const char *settings = "LD_PRELOAD=\"$LIBFIMRC $PLUGINS/hidden_delete.so\"";
    struct run run = passes(run_preloaded(
        PATIENT "FIMRC_USERFAULTFD=no STALE_ALLOW=unwatched,uncached %s stale pin control", settings));

    expect_layer(run, "allocator", true, "operator delete");
    EXPECT_COUNTER(run, "bypasses.unwatched", ==, counter(run.report, "totals.requests"));
    passes(run_preloaded(STALE_SETTINGS "STALE_SETTLE=1 STALE_ALLOW=hidden_free %s stale pin cxx_delete",
                         settings));
}

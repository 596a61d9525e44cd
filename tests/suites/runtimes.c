/* Runtimes that release memory and exit around libc. */
#include "tests/suites/checks.h"

static void need_go(void)
{
    if (run_shell("command -v go_buffers").status != 0)
        skip("the Go program was not built, since there is no Go compiler");
}

TEST(go_is_cached_under_userfaultfd_and_reports_as_its_last_fabric_closes, HOST)
{
    need_go();

    struct run run = passes(run_preloaded(PATIENT "go_buffers close"));
    EXPECT_COUNTER(run, "totals.requests", ==, 40);
    EXPECT_COUNTER(run, "totals.hits", >, 0);
}

TEST(go_reports_to_a_file_even_if_it_closes_nothing, HOST)
{
    need_go();
    EXPECT_COUNTER(passes(run_preloaded(PATIENT "TIMEOUT=30 go_buffers linger")), "totals.requests", >, 0);
}

static const struct {
    const char *name, *command;
} unwatched[] = {
    {"blocked", "safety without userfaultfd go_buffers"},
    {"not wanted", "FIMRC_USERFAULTFD=no go_buffers"},
    {"blocked and the program has no build id", "safety without userfaultfd go_buffers-no-id"},
};

TEST_EACH(go_is_left_to_the_provider_where_userfaultfd_is, HOST, unwatched)
{
    need_go();

    struct run run = passes(run_preloaded(PATIENT "%s close", unwatched[row].command));
    EXPECT_COUNTER(run, "totals.bypasses", ==, 40);
    expect_layer(run, "userfaultfd", false, "Go");
}

/* userfaultfd when it is blocked, busy or lost; FIMRC_VERIFY; and the reaper's sleep. */
#include "tests/suites/checks.h"

#define BLOCKED "without userfaultfd safety "

static const struct {
    const char *name, *choice, *arguments, *note;
    bool active, caches;
} situations[] = {
    {"required and there", "yes", "caches watched", "", true, true},
    {"not wanted", "no", "caches hooked", "FIMRC_USERFAULTFD=no", false, true},
    {"blocked", "try", BLOCKED "caches hooked", "blocked", false, true},
    {"blocked and required", "yes", BLOCKED "caches uncached", "blocked", false, false},
    {"blocked and not wanted", "no", BLOCKED "caches hooked", "FIMRC_USERFAULTFD=no", false, true},
    {"blocked to the program too", "try", BLOCKED "asks_for_userfaultfd_in_vain hooked", "blocked", false,
     true},
    {"busy", "try", "has_its_own_userfaultfd uncached first", "busy", false, false},
    {"busy and required", "yes", "has_its_own_userfaultfd uncached first", "busy", false, false},
    {"busy and not wanted", "no", "has_its_own_userfaultfd hooked first", "FIMRC_USERFAULTFD=no", false,
     true},
    {"busy later", "try", "has_its_own_userfaultfd uncached later", "busy", false, false},
    {"busy unannounced", "try", "has_its_own_userfaultfd uncached first_by_asm", "busy", false, false},
    {"lost", "try", "closes_every_descriptor", "lost", true, true},
    {"lost and required", "yes", "closes_every_descriptor", "lost", true, true},
    {"lost to another file", "try", "closes_every_descriptor reuse", "lost", true, true},
};

TEST_EACH(fimrc_stays_safe_and_reports_it_when_userfaultfd_is, HOST, situations)
{
    struct run run = passes(run_preloaded(PATIENT "FIMRC_USERFAULTFD=%s safety %s", situations[row].choice,
                                          situations[row].arguments));

    expect_layer(run, "userfaultfd", situations[row].active, situations[row].note);
    expect_layer(run, "mapping_calls", true, "");

    const long long uncached =
        counter(run.report, "bypasses.unwatched") + counter(run.report, "bypasses.domain");
    EXPECT_THAT(uncached == 0, ==, situations[row].caches);
}

TEST(verify_closes_the_race_between_two_calls_around_libc, HOST)
{
    struct run run = passes(run_preloaded(PATIENT "FIMRC_VERIFY=yes safety races_around_libc"));

    EXPECT_COUNTER(run, "totals.hits", >=, 300);
}

TEST(verify_notices_an_unseen_unmap_without_userfaultfd, HOST)
{
    passes(run_preloaded(PATIENT "FIMRC_VERIFY=yes FIMRC_USERFAULTFD=no safety registers_what_asm_unmapped"));
}

TEST(verify_notices_any_replaced_page_where_it_may_read_page_frames, HOST)
{
    passes(run_preloaded(PATIENT "FIMRC_VERIFY=yes FIMRC_USERFAULTFD=no safety replaces_pages_unseen"));
}

TEST(fimrcs_threads_sleep_beside_an_entry_that_never_expires, HOST)
{
    passes(run_preloaded(PATIENT "safety goes_quiet"));
}

TEST(an_expired_entry_closes_unasked_and_the_reaper_then_sleeps, HOST)
{
    struct run run = passes(run_preloaded("FIMRC_IDLE_TIMEOUT=50ms safety goes_quiet expiring"));

    EXPECT_COUNTER(run, "totals.expirations", >, 0);
}

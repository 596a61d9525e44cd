/*
 * Promise 4: how long a key lives and how far it reaches, tried by a peer on the pin provider, on verbs and
 * on EFA.
 */
#include "tests/suites/checks.h"

/* EFA in libfabric 1.17 aborts the program at a write with a bad key. */
#define EVERYWHERE (HOST | ANY_RDMA | EFA_2 | EFA_BETWEEN | EVERY_DIRECT)

static const char *provider_here(void)
{
    if (place & ON_EFA)
        return "efa";
    return place & ANY_RDMA ? "verbs" : "pin";
}

static struct run try_keys(const char *settings, const char *name, const char *argument)
{
    return passes(
        run_preloaded(OWN_CACHE_OFF PATIENT "%s keys %s %s %s", settings, name, provider_here(), argument));
}

TEST(an_old_key_fails_soon_after_the_buffer_is_released, EVERYWHERE)
{
    try_keys("", "dies_on_release", "");
}

TEST(an_old_key_fails_after_the_idle_timeout, EVERYWHERE)
{
    EXPECT_COUNTER(try_keys("FIMRC_IDLE_TIMEOUT=300ms", "dies_when_left_idle", ""), "totals.expirations", ==,
                   1);
}

TEST(under_remote_read_a_writers_key_fails_straight_after_close, EVERYWHERE)
{
    try_keys("FIMRC_REMOTE=read", "dies_on_close", "0");
}

TEST(under_remote_off_every_key_fails_straight_after_close, EVERYWHERE)
{
    try_keys("FIMRC_REMOTE=off", "dies_on_close", "1");
}

TEST(in_share_mode_every_key_fails_straight_after_its_last_close, HOST | EFA_2 | DIRECT_2)
{
    try_keys("FIMRC_MODE=share", "dies_on_close", "1");
}

TEST(a_slice_or_a_reader_never_gets_a_wider_key, EVERYWHERE)
{
    /* Up to 2.4 EFA gives every region remote write, with fimrc or without. */
    const bool all_are_writable = place & ON_EFA && libfabric_release() <= RELEASE(2, 4);

    try_keys("", "is_no_wider_than_asked", all_are_writable ? "1" : "0");
}

TEST(a_late_write_never_lands_in_a_reused_block_even_on_a_crowded_core, EVERYWHERE)
{
    struct run run = try_keys("", "never_reaches_a_reused_block", place == HOST ? "90" : "12");

    EXPECT_COUNTER(run, "totals.writable_keys_kept", >, 0);
}

/* With libfabric's own cache on, FIMRC_REMOTE=auto means cover, so a row that needs exact keys says so. */
static const struct {
    const char *name, *settings, *program;
    const char *counter; /* in the report, which must not be 0, or NULL */
} own_cache_on[] = {
    {"a key dies on release", "", "dies_on_release verbs"},
    {"a key dies when left idle", "FIMRC_IDLE_TIMEOUT=300ms", "dies_when_left_idle verbs",
     "totals.expirations"},
    {"a writers key dies on close under remote read", "FIMRC_REMOTE=read", "dies_on_close verbs 0"},
    {"every key dies on close under remote off", "FIMRC_REMOTE=off", "dies_on_close verbs 1"},
    {"every key dies on close in share mode", "FIMRC_MODE=share", "dies_on_close verbs 1"},
    {"an exact key has the range that was asked for", "FIMRC_REMOTE=exact", "is_no_wider_than_asked verbs 1"},
    {"an exact key never reaches a reused block", "FIMRC_REMOTE=exact",
     "never_reaches_a_reused_block verbs 12", "totals.writable_keys_kept"},
};

TEST_EACH(above_the_cache_of_verbs, ANY_RDMA, own_cache_on)
{
    struct run run = passes(run_preloaded(OWN_CACHE_ON PATIENT "%s keys %s", own_cache_on[row].settings,
                                          own_cache_on[row].program));

    if (own_cache_on[row].counter)
        EXPECT_COUNTER(run, own_cache_on[row].counter, >, 0);
}

TEST(the_cache_of_verbs_gives_keys_as_wide_as_fimrc_gives_above_it, ANY_RDMA)
{
    const char *command = OWN_CACHE_ON "keys covers_a_slice_and_a_reader verbs";

    passes(run_plain("%s", command));
    EXPECT_COUNTER(passes(run_preloaded(PATIENT "%s", command)), "totals.hits", ==, 1);
}

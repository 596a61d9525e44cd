/* Promise 4: how long a key lives and how far it reaches, tried by a peer on the pin provider and on verbs.
 */
#include "tests/harness/harness.h"

#define EVERYWHERE (HOST | ANY_RDMA)

static struct run try_keys(const char *settings, const char *name, const char *argument)
{
    return passes(run_preloaded("FI_MR_CACHE_MAX_COUNT=0 FIMRC_IDLE_TIMEOUT=never %s keys %s %s %s", settings,
                                name, place & ANY_RDMA ? "verbs" : "pin", argument));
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

TEST(in_share_mode_every_key_fails_straight_after_its_last_close, HOST)
{
    try_keys("FIMRC_MODE=share", "dies_on_close", "1");
}

TEST(a_slice_or_a_reader_never_gets_a_wider_key, EVERYWHERE)
{
    try_keys("", "is_no_wider_than_asked", "");
}

TEST(a_late_write_never_lands_in_a_reused_block_even_on_a_crowded_core, EVERYWHERE)
{
    struct run run = try_keys("", "never_reaches_a_reused_block", place & ANY_RDMA ? "12" : "90");

    EXPECT_COUNTER(run, "totals.writable_keys_kept", >, 0);
}

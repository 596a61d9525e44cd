/* In the place of libfabric's own cache on verbs, fimrc registers no more than that cache does. */
#include "tests/suites/checks.h"

#include <stdlib.h>

static void expect_no_more_registrations(const char *settings, const char *program)
{
    const struct run plain = passes(run_plain("LD_PRELOAD=$PLUGINS/count_verbs.so standing_in %s", program));
    const struct run cached = passes(run_preloaded(
        "%s FIMRC_STATS=off LD_PRELOAD=$LIBFIMRC:$PLUGINS/count_verbs.so standing_in %s", settings, program));

    EXPECT_THAT(atol(plain.out), >, 0);
    EXPECT_THAT(atol(cached.out), <=, atol(plain.out));
}

static const struct {
    const char *name, *settings, *program;
} programs[] = {
    {"holds a pool for long", "FIMRC_REVOKE_AFTER=100ms", "writes_from_a_pool no-local 1500"},
    {"holds a pool beyond the idle limit", "FIMRC_MAX_BYTES=1M", "writes_from_a_pool no-local"},
    {"holds a pool and has atomics", "", "writes_from_a_pool no-local,atomic"},
    {"holds a pool after many one-off buffers", "", "writes_from_a_pool_after_many_one_off_buffers"},
    {"holds a pool and forks", "", "writes_from_a_pool_after_a_fork"},
    {"cancels a receive in each step", "", "cancels_a_receive_in_each_step"},
    {"reuses most of its memlock limit", "", "reuses_most_of_its_memlock_limit"},
    {"goes on to new buffers at its memlock limit", "", "goes_on_to_new_buffers_at_its_memlock_limit"},
    {"asks for no rights", "", "asks_for_no_rights"},
    {"holds parts of two nested regions", "", "holds_parts_of_two_nested_regions"},
    {"sends ever more of one buffer", "", "sends_ever_more_of_one_buffer"},
    {"sends a buffer that it has protected", "", "sends_a_buffer_that_it_has_protected"},
    {"sends such a buffer after a fork", "", "sends_a_buffer_that_it_has_protected forks"},
    {"closes everything in a child", "", "closes_everything_in_a_child"},
};

TEST_EACH(no_more_is_registered_when_a_program, ANY_RDMA, programs)
{
    expect_no_more_registrations(programs[row].settings, programs[row].program);
}

TEST(no_more_is_registered_when_a_program_pauses_beyond_the_default_timeout, RDMA | SLOW)
{
    expect_no_more_registrations("", "pauses_between_steps 13000");
}

/* Before Linux 5.12 every fork invalidates the held entries, as the discard does here. */
TEST(a_childs_close_leaves_the_parents_region_alone, RDMA)
{
    passes(run_preloaded(
        "LD_PRELOAD=$LIBFIMRC:$PLUGINS/count_verbs.so standing_in writes_from_a_pool_after_a_fork discards"));
}

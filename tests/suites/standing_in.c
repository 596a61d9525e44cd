/* In the place of libfabric's own cache on verbs, fimrc registers no more than that cache does. */
#include "tests/suites/checks.h"

#include <stdlib.h>

/* Returns how many more real registrations the program makes with fimrc than without. */
static long extra_registrations(const char *settings, const char *program)
{
    const struct run plain =
        passes(run_plain("%s LD_PRELOAD=$PLUGINS/count_verbs.so standing_in %s", settings, program));
    const struct run cached = passes(run_preloaded(
        "%s FIMRC_STATS=off LD_PRELOAD=$LIBFIMRC:$PLUGINS/count_verbs.so standing_in %s", settings, program));

    EXPECT_THAT(atol(plain.out), >, 0);
    return atol(cached.out) - atol(plain.out);
}

static const char *const allocators[] = {"libjemalloc.so.2", "libmimalloc.so", "libtcmalloc_minimal.so.4"};

/* No block is parked under these. */
TEST_EACH(no_more_is_registered_for_short_lived_blocks_of, ANY_RDMA, allocators)
{
    const char *keep_pages = "MALLOC_CONF=dirty_decay_ms:-1 MIMALLOC_PURGE_DELAY=-1 "
                             "MIMALLOC_ALLOW_DECOMMIT=0 TCMALLOC_RELEASE_RATE=0";
    const char *rest =
        text_of("$PLUGINS/count_verbs.so:%s standing_in allocates_each_message", allocators[row]);

    EXPECT_TEXT(passes(run_plain("%s LD_PRELOAD=%s", keep_pages, rest)).err, "");
    passes(run_preloaded("%s LD_PRELOAD=$LIBFIMRC:%s", keep_pages, rest));
}

TEST(a_region_that_would_outlive_a_free_ends_when_the_program_says_so, RDMA)
{
    passes(run_preloaded("LD_PRELOAD=$LIBFIMRC:$PLUGINS/count_verbs.so:%s standing_in invalidates_its_buffer",
                         allocators[0]));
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
    {"leaves an idle region to a child", "", "leaves_an_idle_region_to_a_child"},
    {"broadcasts shared memory under a limit", "", "broadcasts_shared_memory_under_a_memlock_limit"},
    {"relays through a ring beyond its limit", "", "relays_through_a_ring_beyond_its_memlock_limit"},
    {"puts a guard page in its pool", "", "puts_a_guard_page_in_its_pool"},
    {"gives an access bit that verbs ignores", "", "does_what_verbs_ignores access"},
    {"gives a flag that verbs ignores", "", "does_what_verbs_ignores flag"},
    {"has a pool from a background thread", "", "sends_from_the_pool_of_a_background_thread"},
    {"grows shared memory in a child", "", "grows_shared_memory_in_a_child"},
    {"enables each region", "", "does_what_verbs_ignores enable"},
};

TEST_EACH(no_more_is_registered_when_a_program, ANY_RDMA, programs)
{
    EXPECT_THAT(extra_registrations(programs[row].settings, programs[row].program), <=, 0);
}

static const struct {
    const char *name, *settings;
} unset_timeouts[] = {{"unset", ""}, {"empty", "FIMRC_IDLE_TIMEOUT="}};

TEST_EACH(no_more_is_registered_after_a_long_pause_when_the_timeout_is, RDMA | SLOW, unset_timeouts)
{
    EXPECT_THAT(extra_registrations(unset_timeouts[row].settings, "pauses_between_steps 13000"), <=, 0);
}

TEST(no_more_is_registered_when_a_site_has_enlarged_that_cache, RDMA | SLOW)
{
    EXPECT_THAT(extra_registrations("FI_MR_CACHE_MAX_COUNT=20000", "cycles_through_many_buffers 17000"), <=,
                0);
}

/* That cache evicts in exact order of use, and fimrc in about that order. It registers some 330 times. */
TEST(about_as_much_is_registered_for_a_hot_set_at_the_memlock_limit, RDMA)
{
    EXPECT_THAT(extra_registrations("", "has_a_hot_set_at_its_memlock_limit"), <=, 16);
}

TEST(protected_memory_can_be_sent_after_its_region_has_gone, RDMA)
{
    EXPECT_THAT(extra_registrations("", "sends_protected_memory"), <=, 8); /* Two attempts for each send. */
}

static const char *const releases[] = {"mmap", "shmdt"};

TEST_EACH(held_shared_memory_is_not_served_after, RDMA, releases)
{
    passes(run_preloaded(
        "LD_PRELOAD=$LIBFIMRC:$PLUGINS/count_verbs.so standing_in replaces_held_shared_memory %s",
        releases[row]));
}

TEST(nothing_fails_or_is_stale_when_thousands_of_mappings_abut, RDMA | SLOW)
{
    passes(run_preloaded("TIMEOUT=200 LD_PRELOAD=$LIBFIMRC:$PLUGINS/count_verbs.so standing_in "
                         "keeps_thousands_of_mappings"));
}

TEST(a_cancel_revokes_a_key_that_the_program_got_by_a_hit, ANY_RDMA)
{
    passes(run_preloaded("LD_PRELOAD=$LIBFIMRC:$PLUGINS/count_verbs.so standing_in "
                         "takes_the_key_of_a_region_that_rxm_has_made"));
}

TEST(a_long_hold_revokes_a_key_that_the_program_got_by_a_hit, RDMA)
{
    passes(run_preloaded(PATIENT "FIMRC_REVOKE_AFTER=100ms LD_PRELOAD=$LIBFIMRC:$PLUGINS/count_verbs.so "
                                 "standing_in holds_the_key_of_a_region_that_had_local_rights"));
}

/* With atomics, the program's request cannot share the region that rxm holds. */
TEST(a_buffer_that_is_registered_while_it_is_sent_takes_one_more_region, ANY_RDMA)
{
    EXPECT_THAT(extra_registrations("", "registers_a_buffer_that_it_is_sending"), <=, 1);
}

/* Before Linux 5.12 every fork invalidates the held entries, as the discard does here. */
TEST(a_childs_close_leaves_the_parents_region_alone, RDMA)
{
    passes(run_preloaded(
        "LD_PRELOAD=$LIBFIMRC:$PLUGINS/count_verbs.so standing_in writes_from_a_pool_after_a_fork discards"));
}

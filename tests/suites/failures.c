/*
 * Kinds of fault that users of other registration caches have met. Three more are in other suites: a second
 * patcher (neighbours), unmapping after dlclose (life) and idle entries that use up the device (limits).
 */
#include "tests/suites/allocators.h"
#include "tests/suites/checks.h"

static void expect_passes_with_hits(const char *settings, const char *arguments)
{
    EXPECT_COUNTER(passes_either_way(settings, arguments), "totals.hits", >, 0);
}

TEST_EACH(an_allocator_that_purges_at_once_never_deadlocks, HOST, allocators)
{
    expect_passes_with_hits(with_allocator(allocators[row]), "churns");
}

TEST(trimming_a_cached_block_never_deadlocks_a_provider_that_allocates, HOST)
{
    expect_passes_with_hits("RDMAV_FORK_SAFE=1", "trims_under_a_fork_safe_provider");
}

TEST(trimming_a_cached_block_never_deadlocks_fork_safe_verbs, RDMA)
{
    passes(run_preloaded(STALE_SETTINGS
                         "RDMAV_FORK_SAFE=1 STALE_SETTLE=1 FI_PROVIDER=verbs stale verbs 'free_*_trim'"));
}

/* With a limit on idle bytes, those releases could close the buffer's region along with its huge page. */
TEST(a_provider_may_release_memory_as_it_registers_and_closes, ANY_HOST)
{
    expect_passes_with_hits("FIMRC_MAX_BYTES=unlimited", "has_a_provider_that_releases_memory");
    expect_passes_with_hits("FIMRC_MAX_BYTES=unlimited FIMRC_MAX_REGIONS=2",
                            "has_a_provider_that_releases_memory");
}

TEST(free_never_waits_on_a_thread_that_registers, HOST)
{
    expect_passes_with_hits("", "frees_while_another_thread_registers");
}

TEST(no_signal_ends_the_watcher_or_is_handled_on_fimrcs_threads, HOST)
{
    passes(run_preloaded(PATIENT "safety signals_every_thread"));
}

TEST(absent_pages_of_a_watched_mapping_can_be_read_and_written, HOST | RDMA)
{
    passes(run_preloaded(PATIENT "safety touches_absent_pages"));
}

TEST(a_child_can_read_a_closed_buffer, HOST)
{
    expect_passes_with_hits("", "reads_a_closed_buffer_in_a_child pin");
    expect_passes_with_hits("RDMAV_FORK_SAFE=1", "reads_a_closed_buffer_in_a_child pin hiding");
}

TEST(a_child_can_read_a_closed_buffer_on_fork_safe_verbs, ANY_RDMA)
{
    passes(run_preloaded("RDMAV_FORK_SAFE=1 safety reads_a_closed_buffer_in_a_child verbs"));
}

/* io_uring cannot pin read-only memory. */
TEST(read_only_memory_gets_the_rights_that_were_asked_for, ANY_HOST)
{
    passes(run_preloaded("FI_PIN_PAGES=no safety registers_read_only_memory pin"));
    passes(run_preloaded("FI_PIN_PAGES=no FIMRC_REMOTE=cover safety registers_read_only_memory pin"));
}

TEST(read_only_memory_can_be_registered_on_verbs, ANY_RDMA)
{
    passes(run_preloaded("FI_MR_CACHE_MAX_COUNT=0 safety registers_read_only_memory verbs"));
}

TEST(consecutive_chunks_never_pin_twice_their_bytes, HOST)
{
    passes(run_preloaded("FI_PIN_PAGES=no FIMRC_MAX_BYTES=unlimited safety walks_through_chunks"));
}

TEST(a_hundred_thousand_ranges_leave_the_mappings_unsplit, HOST)
{
    EXPECT_COUNTER(passes(run_preloaded(PATIENT "safety churns_through_ranges")), "totals.misses", >=,
                   100000);
}

TEST(every_entry_point_pairs_with_free, HOST)
{
    expect_passes_with_hits("", "pairs_every_entry_point_with_free");
}

TEST_EACH(every_entry_point_pairs_with_free_under, HOST, allocators)
{
    expect_passes_with_hits(
        with_allocator(allocators[row]),
        text_of("pairs_every_entry_point_with_free %s", allocators[row].ahead ? "hidden_free" : ""));
}

TEST(a_held_region_outlives_part_of_its_memory_until_its_last_close, ANY_HOST)
{
    passes_either_way(ROOM_FOR_PARTS, "releases_part_of_a_held_region");
}

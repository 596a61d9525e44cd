/* Fewer real registrations: widening, parking, admission and eviction. */
#include "tests/harness/harness.h"

/* FI_PIN_PAGES=no where more would be pinned than an ordinary user's memlock limit allows. */
#define ROOMY "FIMRC_MAX_BYTES=unlimited FI_PIN_PAGES=no "

TEST(slices_of_one_block_come_to_hit_and_never_reach_past_it, ANY_HOST)
{
    EXPECT_COUNTER(passes(run_preloaded(ROOMY "fewer widens local")), "totals.widened", >, 0);
}

TEST(a_block_allocated_before_the_first_fabric_is_widened_too, HOST)
{
    passes(run_preloaded(ROOMY "fewer widens_an_early_block"));
}

TEST(remote_slices_widen_only_under_cover, HOST)
{
    passes(run_preloaded("fewer stays_exact remote"));
    passes(run_preloaded(ROOMY "FIMRC_REMOTE=cover fewer widens remote"));
}

TEST(widening_can_be_turned_off, HOST)
{
    passes(run_preloaded("FIMRC_WIDEN=no fewer stays_exact local"));
}

TEST(a_refused_wider_attempt_registers_exactly_what_was_asked, HOST)
{
    EXPECT_COUNTER(passes(run_preloaded(ROOMY "fewer falls_back_to_what_was_asked")), "totals.retries", >, 0);
}

TEST(widening_stays_within_max_bytes, HOST)
{
    passes(run_preloaded("FIMRC_MAX_BYTES=256K fewer stays_exact local"));
}

TEST(widening_leaves_a_sparse_block_sparse, HOST)
{
    passes(run_preloaded("FIMRC_MAX_BYTES=unlimited fewer leaves_a_sparse_block_sparse"));
}

TEST(consecutive_chunks_come_to_share_one_region, HOST)
{
    passes(run_preloaded(ROOMY "fewer straddles local"));
    passes(run_preloaded(ROOMY "FIMRC_REMOTE=cover fewer straddles remote"));
}

TEST(a_widened_region_dies_with_any_of_its_pages, HOST)
{
    EXPECT_COUNTER(passes(run_preloaded("FIMRC_MAX_BYTES=8M fewer drops_a_widened_region_with_any_part")),
                   "totals.widened", >, 0);
}

static const char *const entry_points[] = {
    "malloc", "calloc",  "realloc", "reallocarray", "posix_memalign", "aligned_alloc", "memalign",
    "valloc", "pvalloc", "new",     "new_array",    "new_nothrow",    "new_aligned",
};

TEST_EACH(an_allocating_loop_hits_from_its_fourth_turn_through, HOST, entry_points)
{
    EXPECT_COUNTER(passes(run_preloaded("parking loops %s 64K", entry_points[row])), "totals.unparked", >, 0);
    /* Zeroing a block of which little is registered would make the rest resident. */
    if (strcmp(entry_points[row], "calloc") == 0)
        return;
    /* No block above FIMRC_MAX_BYTES is parked, and by default that is at most half of the memlock limit. */
    passes(run_preloaded("%s parking loops %s 40M", memlock_is_tight() ? "FIMRC_MAX_BYTES=64M" : "",
                         entry_points[row]));
}

static const char *const sizes[] = {"512", "4K", "256K", "1M"};

TEST_EACH(an_allocating_loop_hits_at_a_size_of, HOST, sizes)
{
    passes(run_preloaded("parking loops malloc %s", sizes[row]));
}

static const char *const senders[] = {
    "keeps_a_window_in_flight 256K 4", "keeps_a_window_in_flight 1M 16", "frees_on_another_thread 32K",
    "frees_on_another_thread 256K",    "sends_from_many_fibers 256K",    "frees_on_a_thread_that_replies 32K",
};

TEST_EACH(parking_serves_a_program_that, HOST, senders)
{
    passes(run_preloaded(ROOMY "senders %s", senders[row]));
    passes(run_preloaded(ROOMY "FIMRC_REMOTE=cover senders %s", senders[row]));
}

TEST(under_cover_parking_goes_on_after_some_blocks_were_stored, HOST)
{
    passes(run_preloaded(ROOMY "FIMRC_REMOTE=cover senders stores_some_of_its_buffers 256K"));
}

TEST(remote_blocks_are_parked_only_under_cover_or_keep, HOST)
{
    passes(run_preloaded("parking never_parks remote"));
    passes(run_preloaded("FIMRC_REMOTE=cover parking loops malloc 1M remote"));
    passes(run_preloaded("FIMRC_FREE=keep parking is_kept_from_the_first_turn remote"));
}

TEST(a_parked_block_that_goes_to_another_use_is_unpinned, HOST)
{
    passes(run_preloaded("FIMRC_IDLE_TIMEOUT=never parking goes_to_another_use"));
}

TEST(free_drop_parks_nothing, HOST)
{
    passes(run_preloaded("FIMRC_FREE=drop parking never_parks local"));
}

TEST(a_parked_block_keeps_the_size_alignment_and_zeroes_of_whoever_gets_it, HOST)
{
    passes(run_preloaded(ROOMY "FIMRC_FREE=keep parking mixes_entry_points_and_sizes"));
}

TEST(the_largest_parked_block_serves_every_size_near_it, HOST)
{
    passes(run_preloaded(ROOMY "FIMRC_FREE=keep parking varies_its_sizes"));
}

TEST(malloc_trim_gives_parked_blocks_back, HOST)
{
    passes(run_preloaded(
        "FIMRC_FREE=keep FIMRC_IDLE_TIMEOUT=never FIMRC_MAX_BYTES=1G parking yields_to_malloc_trim"));
}

static const char *const policies[] = {"keeps_the_hot_set_through_a_scan", "hits_on_a_cycle_beyond_the_limit",
                                       "follows_a_hot_set_that_moves"};

TEST_EACH(eviction, HOST, policies)
{
    passes(run_preloaded("FIMRC_MAX_REGIONS=100 fewer %s", policies[row]));
}

TEST(fimrc_backs_off_while_entries_die_unused_and_recovers, HOST)
{
    EXPECT_COUNTER(passes(run_preloaded("fewer backs_off_and_recovers")), "bypasses.backoff", >, 2000);
}

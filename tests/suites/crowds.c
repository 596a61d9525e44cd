/* The hooks' costs do not grow with threads or mappings, and a hooked call waits for no other thread. */
#include "tests/suites/checks.h"

/* As before Linux 6.11. */
#define LISTING "safety without query safety "

static const char *const habits[] = {"keeping", "discarding"};

TEST_EACH(a_miss_on_new_memory_reads_no_list_of_mappings_while, HOST, habits)
{
    passes(run_preloaded(PATIENT "%s " LISTING "misses_among_many_mappings %s", ROOM_FOR_PARTS, habits[row]));
}

TEST(a_block_is_not_taken_for_what_it_was_before_the_first_fabric, HOST)
{
    passes(run_preloaded("FIMRC_USERFAULTFD=no " LISTING "shares_a_block_before_its_first_fabric"));
}

TEST(the_end_of_main_reads_the_list_of_mappings_once, HOST)
{
    passes(run_preloaded(PATIENT "TIMEOUT=30 " LISTING "ends_main_among_many_mappings"));
}

TEST(the_pieces_of_a_heap_are_all_remembered, HOST)
{
    passes(run_preloaded(PATIENT
                         "FIMRC_STATS=off FIMRC_WIDEN=no safety misses_all_over_a_heap_that_grew_in_pieces"));
}

static const char *const sharing[] = {"shared", "private"};

TEST_EACH(hundreds_of_mappings_are_all_remembered_if, HOST, sharing)
{
    passes(run_preloaded(PATIENT "FIMRC_STATS=off " LISTING "sends_from_many_segments %s", sharing[row]));
}

TEST(a_change_is_noticed_among_hundreds_of_remembered_mappings, HOST)
{
    passes(run_preloaded(PATIENT "TIMEOUT=30 safety changes_the_kinds_of_many_mappings"));
}

static const char *const growing_memory[] = {"heap", "mappings"};

TEST_EACH(thousands_of_new_buffers_are_each_registered_once_in, HOST, growing_memory)
{
    passes(run_preloaded(PATIENT "TIMEOUT=30 FIMRC_STATS=off safety registers_each_new_buffer %s",
                         growing_memory[row]));
}

TEST(the_last_page_of_the_heap_is_watched_once_it_is_used, HOST)
{
    passes(run_preloaded(PATIENT "safety sends_from_the_top_of_the_heap"));
    passes(run_preloaded(PATIENT LISTING "sends_from_the_top_of_the_heap"));
}

TEST(a_miss_in_a_growing_heap_reads_no_list_of_mappings, HOST)
{
    passes(run_preloaded(PATIENT "FIMRC_STATS=off " LISTING "fills_a_growing_heap 4"));
}

TEST(a_miss_reads_no_list_of_mappings_after_the_heap_was_trimmed, HOST)
{
    passes(run_preloaded(PATIENT "TIMEOUT=30 FIMRC_STATS=off FIMRC_FREE=drop " LISTING
                                 "trims_and_regrows_its_heap"));
}

static const char *const many_mappings[] = {
    "protects_each_new_buffer read",
    "protects_each_new_buffer none",
    "shares_the_limit_with_a_crowd 62000 20000 0",
    "shares_the_limit_with_a_crowd 0 30000 52000",
};

TEST_EACH(the_mappings_do_not_run_out_when_a_program, HOST, many_mappings)
{
    passes(run_preloaded(PATIENT "TIMEOUT=60 FIMRC_MAX_REGIONS=64 safety %s", many_mappings[row]));
}

static const char *const heap_parts[] = {"block", "top"};

TEST_EACH(shared_memory_in_the_heap_is_not_taken_for_private, HOST, heap_parts)
{
    passes(run_preloaded(PATIENT LISTING "shares_part_of_its_heap %s", heap_parts[row]));
}

TEST(a_miss_does_not_list_the_threads, HOST)
{
    passes(run_preloaded(PATIENT "FIMRC_USERFAULTFD=no safety misses_without_listing_threads"));
}

static const char *const releases[] = {"munmap", "mmap", "madvise", "madvise_beside", "free", "pthread_exit"};

TEST_EACH(the_watcher_sleeps_through, HOST, releases)
{
    passes(run_preloaded(PATIENT "FIMRC_FREE=drop safety releases_with_no_event %s", releases[row]));
}

static const char *const discards[] = {"around_libc_beside_an_entry", "between_many_entries"};

TEST_EACH(the_watcher_is_seldom_woken_by_discards, HOST, discards)
{
    passes(run_preloaded(PATIENT "safety discards_%s", discards[row]));
}

static const char *const habits_in_large_memory[] = {
    "discards_slots_of_a_large_pool",    "appends_to_a_large_buffer realloc",
    "appends_to_a_large_buffer mremap",  "discards_whole_huge_pages",
    "misses_beside_many_c11_threads",    "appends_to_a_cached_buffer realloc",
    "appends_to_a_cached_buffer mremap", "serves_requests_after_main_has_ended",
};

TEST_EACH(the_kernel_gets_little_to_do_when_a_program, HOST, habits_in_large_memory)
{
    passes(run_preloaded(PATIENT "TIMEOUT=30 FIMRC_STATS=off FIMRC_WIDEN=no safety %s",
                         habits_in_large_memory[row]));
}

TEST(a_large_buffer_moves_with_its_guard_page_if_it_does_without_fimrc, HOST)
{
    const char *command = "safety moves_a_large_buffer_with_its_guard_page";

    EXPECT_TEXT(passes(run_preloaded("%s", command)).out, passes(run_plain("%s", command)).out);
}

TEST(the_close_of_the_last_fabric_reads_no_list_of_mappings, HOST)
{
    passes(run_preloaded(PATIENT LISTING "closes_its_fabric_among_many_mappings"));
}

TEST(many_threads_share_regions_in_little_memory, HOST)
{
    passes(run_preloaded(PATIENT "FI_PIN_PAGES=no safety shares_a_pool_among_many_threads"));
}

TEST(thousands_of_threads_take_little_memory, HOST)
{
    passes(run_preloaded(PATIENT "FI_PIN_PAGES=no safety keeps_thousands_of_threads"));
}

static const char *const orders[] = {"at_random", "downwards", "around_libc"};

TEST_EACH(few_mappings_are_added_when_slots_are_replaced, HOST, orders)
{
    passes(run_preloaded(PATIENT "TIMEOUT=30 safety replaces_slots %s", orders[row]));
}

TEST(the_mappings_that_cuts_add_are_bounded_and_the_cache_returns_once_they_go, HOST)
{
    passes(run_preloaded(PATIENT "TIMEOUT=30 safety keeps_cutting_watched_memory"));
}

TEST(short_lived_buffers_seldom_cause_a_census_near_the_mapping_limit, HOST)
{
    passes(run_preloaded(PATIENT "TIMEOUT=60 FIMRC_STATS=off safety churns_near_the_mapping_limit"));
}

TEST(a_pool_that_grows_and_shrinks_costs_no_other_buffer_its_region, HOST)
{
    passes(run_preloaded(PATIENT "TIMEOUT=30 safety grows_and_shrinks_a_pool_beside_a_hot_buffer"));
}

static const char *const batches[] = {"25000 3 7000", "1000 60 18000"};

TEST_EACH(few_mappings_are_added_when_slots_are_replaced_in_batches_of, HOST, batches)
{
    passes(run_preloaded(PATIENT "TIMEOUT=60 safety replaces_batches %s", batches[row]));
}

static const char *const scattered_discards[] = {"trims_between_entries 1500",
                                                 "discards_in_a_pool_among_many_watched_mappings"};

TEST_EACH(the_watcher_is_seldom_woken_when_a_program, HOST, scattered_discards)
{
    passes(run_preloaded(PATIENT "TIMEOUT=30 safety %s", scattered_discards[row]));
}

TEST(nothing_is_stale_once_no_more_mappings_can_be_watched, HOST)
{
    passes(run_preloaded(PATIENT "safety discards_around_libc_among_many_watched_mappings"));
}

TEST(a_refused_watch_reads_no_list_of_mappings, HOST)
{
    passes(run_preloaded(PATIENT "TIMEOUT=30 " LISTING "misses_among_many_watched_mappings"));
}

static const char *const habits_that_add_mappings[] = {
    "trims_between_entries 3000", "trims_and_then_grows", "keeps_many_mappings_apart",
    "churns_beside_its_own_mappings", "goes_round_many_watched_mappings"};

TEST_EACH(the_cache_stays_when_a_program, HOST, habits_that_add_mappings)
{
    passes(run_preloaded(PATIENT "TIMEOUT=30 safety %s", habits_that_add_mappings[row]));
}

static const struct {
    const char *name, *command;
} kernels[] = {{"with queries", "safety "}, {"with a list", LISTING}};

TEST_EACH(the_gaps_that_discards_leave_are_few_and_hide_nothing, HOST, kernels)
{
    EXPECT_COUNTER(passes(run_preloaded(PATIENT "%s discards_at_random", kernels[row].command)),
                   "totals.hits", >, 4000);
}

TEST(nothing_is_stale_or_left_pinned_where_mappings_are_listed, HOST)
{
    struct run run =
        run_preloaded(STALE_SETTINGS "STALE_SETTLE=1 STALE_ALLOW=read_only safety without query stale pin");

    run.out = ""; /* A failure then shows the faults alone. */
    passes(run);
}

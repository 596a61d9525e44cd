/* The limits on pinned, freed and resident memory, each with a program that depends on it. */
#include "tests/suites/allocators.h"
#include "tests/suites/checks.h"

#include <unistd.h>

/* These programs pin more than an ordinary user may. */
#define ROOMY (memlock_is_tight() ? "FIMRC_MAX_BYTES=1G FI_PIN_PAGES=no" : "")

static const char *const cases[] = {
    "slices_in_flight",
    "slices_of_overlapping_idle_regions",
    "slices_where_mincore_is_fatal",
    "slices_of_a_partly_used_block",
    "callocs_far_more_than_it_uses",
    "allocates_after_blocks_of_two_sizes",
    "keeps_a_smaller_block_after_each_message",
    "trims_between_messages",
    "registers_while_a_dead_region_closes",
    "grows_a_sparse_block",
    "grows_a_sparse_block 64K",
    "keeps_a_sparse_block_after_each_message",
    "keeps_a_sparse_block_after_each_message in_the_heap",
    "keeps_some_blocks_of_one_loop_sparse",
    "keeps_some_blocks_of_one_loop_sparse in_the_heap",
    "reuses_a_block_that_peers_could_write",
    "forbids_its_last_page guard",
    "forbids_its_last_page process_madvise",
    "forbids_its_last_page key",
    "collapses registered",
    "collapses beside",
    "releases_most_of_a_huge_page free",
    "releases_most_of_a_huge_page dontneed",
    "releases_most_of_a_huge_page munmap",
    "releases_most_of_a_huge_page free 64K",
    "releases_most_of_a_huge_page dontneed 64K",
    "releases_most_of_a_huge_page munmap 64K",
    "frees_most_of_a_huge_page",
    "unmaps_beside_a_large_region",
    "keeps_discarding_beside_a_buffer",
    "moves_to_a_node mbind",
    "moves_to_a_node move_pages",
    "moves_to_a_node migrate_pages",
    "goes_on_to_a_loop_that_registers_nothing",
    "allocates_between_a_free_and_its_close",
    "unmaps_under_a_lock_that_a_fork_needs",
    "needs_a_freed_block_during_a_fork",
    "collapses beside by_pidfd",
    "collapses_up_to_an_untouched_tail",
    "releases_while_a_fork_waits_for_its_lock",
    "collapses_after_a_discard",
    "registers_in_a_fork_handler",
    "registers_while_a_fork_begins",
    "maps_again_where_it_has_unmapped",
    "reuses_memory_under_a_dead_region program_closes",
    "reuses_memory_under_a_dead_region held",
    "shrinks_its_heap_between_messages local",
    "shrinks_its_heap_between_messages remote",
    "shrinks_its_heap_between_messages local on_a_thread",
    "drops_what_ended_threads_loaded 1",
    "drops_what_ended_threads_loaded 4",
    "drops_what_a_thread_loaded_between_two_fabrics",
    "drops_what_it_loaded_into_its_only_arena",
    "allocates_after_another_threads_messages 16K",
    "allocates_after_another_threads_messages 96K",
    "keeps_a_sparse_table_after_each_batch",
    "allocates_much_beside_a_parked_heap_block",
    "frees_large_blocks_of_which_it_sent_little",
    "opens_a_fabric_and_a_thread_for_each_job",
    "opens_a_fabric_and_a_thread_for_each_job registers_first",
    "opens_a_fabric_and_a_thread_for_each_job with_a_watchdog",
    "registers_between_two_workers",
    "callocs_its_messages_and_its_tables_in_one_place",
    "sends_from_two_places_and_allocates_in_a_third",
    "leaves_a_guard_page_in_an_arena",
    "keeps_tables_after_a_window_of_heap_blocks from_two_places",
    "keeps_tables_after_a_window_of_heap_blocks grown",
    "keeps_a_result_after_a_window_of_heap_blocks",
    "forks idle",
    "forks parked",
    "forks_after_a_slow_close",
};

TEST_EACH(the_limits_hold_for, HOST, cases)
{
    passes(run_preloaded(PATIENT "%s footprint %s", ROOMY, cases[row]));
}

TEST(a_large_window_is_parked_in_a_heap_that_never_shrinks, HOST)
{
    passes(run_preloaded(PATIENT "%s footprint sends_windows_from_a_heap_that_never_shrinks", ROOMY));
}

static const char *const heap_layouts[] = {
    "footprint drops_its_data_beside_cached_regions",
    "footprint drops_its_data_beside_cached_regions on_a_thread",
    "MALLOC_ARENA_MAX=1 footprint drops_its_data_beside_cached_regions",
    "footprint drops_what_it_loaded_before_its_first_message",
    "MALLOC_ARENA_MAX=1 footprint drops_what_it_loaded_before_its_first_message",
};

TEST_EACH(the_heap_shrinks_on_tcp_in, HOST, heap_layouts)
{
    passes(run_plain("PROVIDER=tcp %s", heap_layouts[row]));
    passes(run_preloaded("PROVIDER=tcp %s", heap_layouts[row]));
}

TEST(the_heap_shrinks_beside_cached_regions_on_efa, EVERY_EFA)
{
    passes(run_preloaded("PROVIDER=efa %s", heap_layouts[0]));
}

TEST(reopening_a_guarded_domain_takes_no_more_arenas, ANY_EFA)
{
    passes(run_preloaded("footprint reopens_a_guarded_domain"));
}

TEST(the_heap_shrinks_beside_cached_regions_on_verbs, RDMA)
{
    passes(run_preloaded("PROVIDER=verbs %s", heap_layouts[0]));
}

static const char *const side_heap_cases[] = {"is_like_any_other", "may_come_from_libc_and_go_straight_back",
                                              "is_one_of_very_many",
                                              "is_freed_on_other_threads_and_in_children"};

TEST_EACH(a_block_that_a_provider_allocates, HOST, side_heap_cases)
{
    passes(run_preloaded("footprint a_providers_block_%s", side_heap_cases[row]));
}

TEST(a_block_from_libc_may_go_straight_back_behind_a_profiler, HOST)
{
    passes(run_preloaded("LD_PRELOAD=$PLUGINS/counts_mallocs.so:$LIBFIMRC "
                         "footprint a_providers_block_may_come_from_libc_and_go_straight_back"));
}

static const char *const sparse_blocks[] = {"keeps_a_sparse_block_after_each_message",
                                            "keeps_some_blocks_of_one_loop_sparse"};

TEST_EACH(under_jemalloc_little_becomes_resident_when_a_program, HOST, sparse_blocks)
{
    const char *jemalloc = with_allocator(allocators[0]);

    passes(run_preloaded("%s %s footprint %s", ROOMY, jemalloc, sparse_blocks[row]));
}

TEST(with_no_limit_on_idle_bytes_a_region_stays_on_a_released_huge_page, HOST)
{
    const char *command = "footprint unmaps_most_of_a_huge_page_and_sends_again";

    EXPECT_COUNTER(passes(run_preloaded("%s", command)), "totals.hits", ==, 0);
    EXPECT_COUNTER(passes(run_preloaded("FIMRC_MAX_BYTES=unlimited %s", command)), "totals.hits", ==, 1);
}

TEST(a_suspension_does_not_use_up_a_hooks_patience, HOST | SLOW)
{
    passes(run_preloaded("%s footprint is_suspended_during_a_release", ROOMY));
}

TEST(a_block_is_not_parked_under_a_key_that_the_program_still_holds, HOST)
{
    passes(run_preloaded("FIMRC_REVOKE_AFTER=10ms footprint frees_a_block_under_a_revoked_key"));
}

TEST(exit_from_a_signal_handler_closes_nothing, HOST)
{
    EXPECT_TEXT(passes(run_preloaded("footprint leaves_a_region_idle $PLUGINS/destructor.so signal")).out,
                "1\n");
}

/* Only where nothing is pinned are there entries during a fork. */
TEST(a_block_leaves_quarantine_for_a_malloc_that_fails_during_a_fork, HOST)
{
    passes(run_preloaded("FI_PIN_NAME=sm2 PROVIDER=sm2 footprint needs_a_freed_block_during_a_fork"));
}

TEST(exit_closes_idle_regions_that_pin_nothing_and_whatever_is_merely_blocked, HOST)
{
    const char *command = "footprint leaves_a_region_idle $PLUGINS/destructor.so";

    EXPECT_TEXT(passes(run_preloaded("FI_PIN_NAME=sm2 PROVIDER=sm2 %s", command)).out, "0\n");
    EXPECT_TEXT(passes(run_preloaded("%s blocks", command)).out, "0\n");
}

TEST(a_later_destructor_gets_its_memory_back, HOST)
{
    EXPECT_TEXT(
        passes(run_preloaded("footprint releases_in_a_librarys_destructor $PLUGINS/destructor.so")).out,
        "unpinned\n");
}

TEST(a_program_that_moves_pages_holds_no_more_than_it_asks_for, HOST)
{
    passes(run_preloaded("footprint holds_a_slice_after_a_move"));
}

static const char *const marks[] = {"wf", "dd", "ex", "lo"};

TEST_EACH(a_new_block_lacks_its_last_owners_mark, HOST, marks)
{
    passes(run_preloaded("footprint marks_a_block %s", marks[row]));
}

TEST(a_threads_old_allocations_do_not_count_against_a_parked_block, HOST)
{
    passes(run_preloaded("%s footprint allocates_a_little_on_a_thread_that_once_took_much", ROOMY));
}

TEST(a_program_that_has_forked_holds_no_more_than_it_asks_for, HOST)
{
    passes(run_preloaded("footprint forks_again_with_a_slice_open"));
}

TEST(widening_adds_little_to_what_a_child_must_copy, HOST)
{
    const long ranks = sysconf(_SC_PHYS_PAGES) / ((64 << 20) / getpagesize());

    passes(run_preloaded("MPI_LOCALNRANKS=%ld footprint holds_slices_of_many_blocks", ranks));
}

static const char *const large_slices[] = {"keeps_the_heads_of_large_buffers",
                                           "holds_a_slice_of_a_large_store"};

TEST_EACH(slices_pin_little_more_than_they_ask_for_when_a_program, HOST, large_slices)
{
    if (memlock_is_tight())
        skip("it pins 160 MiB, which is more than the memlock limit");
    passes(run_preloaded(PATIENT "footprint %s", large_slices[row]));
}

static const char *const under_memlock[] = {"slices", "a_slice_and_a_large_region",
                                            "a_daemon_that_drops_its_privileges"};

TEST_EACH(under_a_memlock_limit_there_is_room_for, HOST, under_memlock)
{
    passes(run_preloaded("footprint %s_under_a_memlock_limit", under_memlock[row]));
}

static const char *const efa_domains[] = {"plain same", "plain other", "no-local same", "atomic other"};

/* With these sizes EFA's pools take over half of the limit. */
TEST_EACH(under_a_memlock_limit_efa_has_room_for_its_pools, EVERY_EFA, efa_domains)
{
    const char *command =
        text_of("FI_EFA_RX_SIZE=128 FI_EFA_TX_SIZE=128 footprint efa_makes_its_pools %s", efa_domains[row]);

    passes(run_plain("%s", command));
    passes(run_preloaded("%s", command));
}

TEST(under_a_memlock_limit_another_library_has_room, ANY_EFA)
{
    passes(run_preloaded(PATIENT "footprint another_library_registers_through_libibverbs"));
}

static const char *const company[] = {"alone", "beside_a_sender"};

TEST_EACH(idle_regions_give_way_to_a_devices_queues, HOST, company)
{
    passes(run_preloaded(
        PATIENT "LD_PRELOAD=$LIBFIMRC:$PLUGINS/pinned_queues.so footprint makes_queues_that_need_pins %s",
        company[row]));
}

static const char *const releases[] = {"free", "realloc", "munmap", "madvise"};

TEST_EACH(a_large_buffer_is_unpinned_on_return_from, HOST, releases)
{
    passes(run_preloaded("%s footprint unpins_before_returning %s", ROOMY, releases[row]));
}

TEST(a_hook_gives_up_on_a_reaper_that_is_waiting_for_its_thread, HOST)
{
    passes(run_preloaded("TIMEOUT=30 footprint unmaps_under_a_lock_that_a_close_needs"));
}

TEST(little_stays_pinned_where_only_the_program_may_close, HOST)
{
    passes(run_preloaded("footprint unmaps_and_closes_nothing_more"));
}

static const char *const provider_calls[] = {"munmap", "free", "malloc"};

TEST_EACH(no_hook_waits_for_the_reaper_in_a_providers_call_of, HOST, provider_calls)
{
    passes(run_preloaded("%s footprint provider_calls_under_its_lock %s", ROOMY, provider_calls[row]));
}

static const char *const calls[] = {"malloc", "realloc", "mmap", "mremap"};

TEST_EACH(under_an_address_limit_a_freed_block_leaves_room_for, HOST, calls)
{
    /* The small block is parked or in quarantine until the call fails. The large one must not be at all. */
    for (int large = 0; large < 2; large++) {
        passes(run_preloaded("footprint address_limit %s local %s", calls[row], large ? "400M" : "3M"));
        passes(run_preloaded("footprint address_limit %s remote %s", calls[row], large ? "400M" : "3M"));
    }
}

static const char *const pieces[] = {"12M", "256"};

TEST_EACH(a_large_parked_block_gives_way_to_allocations_of, HOST, pieces)
{
    if (memlock_is_tight())
        skip("it pins 40 MiB, which is more than the memlock limit");
    EXPECT_COUNTER(passes(run_preloaded("footprint next_phase %s", pieces[row])), "totals.parked", >, 0);
}

TEST(under_cover_a_parked_heap_block_stays_while_memory_is_plentiful, HOST)
{
    passes(run_preloaded("%s FIMRC_REMOTE=cover footprint allocates_scratch_space_between_messages", ROOMY));
}

static const struct {
    const char *name, *line, *folder, *file, *no_limit;
} cgroups[] = {
    {"version 1", "4:memory:/job/step", "memory/", "memory.limit_in_bytes", "9223372036854771712"},
    {"version 2", "0::/job/step", "", "memory.max", "max"},
    {"version 2 with a soft limit", "0::/job/step", "", "memory.high", "max"},
};

/* These files only pose as the kernel's. The emulated machine tests a real cgroup. */
TEST_EACH(the_default_limit_is_half_of_a_cgroup_above_in, HOST, cgroups)
{
    if (run_plain("unshare -rm mount -t tmpfs none /sys/fs/cgroup").status != 0)
        skip("this user may not mount in a namespace of its own");

    const char *job = text_of("/sys/fs/cgroup/%sjob", cgroups[row].folder);
    struct run run = passes(run_preloaded(
        "unshare -rm sh -ec 'mount -t tmpfs none /sys/fs/cgroup; mkdir -p %s/step; echo 2097152 >%s/%s; "
        "echo %s >%s/step/%s; (echo 7:cpu:/other; echo %s) >cgroup; mount --bind cgroup /proc/$$/cgroup; "
        "exec steps tcp use:0+4K:s'",
        job, job, cgroups[row].file, cgroups[row].no_limit, job, cgroups[row].file, cgroups[row].line));
    EXPECT_COUNTER(run, "limits.max_bytes", ==, 1 << 20);
}

#define ON_VERBS OWN_CACHE_OFF "PROVIDER=verbs "

/* The tests in the emulated machine share its pool of huge pages, and run one at a time. */
TEST(unmapped_huge_pages_can_be_mapped_again, RDMA)
{
    passes(run_preloaded(ON_VERBS "footprint maps_most_huge_pages reserved"));
    passes(run_preloaded(ON_VERBS "footprint maps_most_huge_pages unreserved"));
}

TEST(libibverbs_hides_an_open_region_from_children_and_no_more, RDMA)
{
    passes(run_preloaded(ON_VERBS "RDMAV_FORK_SAFE=1 footprint registers_where_a_dead_region_lay"));
    passes(run_preloaded(ON_VERBS "RDMAV_FORK_SAFE=1 footprint forks_with_a_slice_open"));
}

/* As under a batch system, the limit is on the job's cgroup, and the process is in one below that. */
TEST(a_job_fits_in_the_cgroup_that_it_fitted_in_without_fimrc, RDMA)
{
    passes(run_shell("set -e; grep -q cgroup2 /proc/mounts || mount -t cgroup2 none /sys/fs/cgroup\n"
                     "cd /sys/fs/cgroup; echo +memory >cgroup.subtree_control\n"
                     "mkdir -p job/step; echo 80M >job/memory.max"));
    for (int remote = 0; remote < 2; remote++) {
        struct run run = passes(run_preloaded(
            ON_VERBS
            "sh -c 'echo $$ >/sys/fs/cgroup/job/step/cgroup.procs && exec footprint fills_its_cgroup %s'",
            remote ? "remote" : "local"));

        EXPECT_COUNTER(run, "limits.max_bytes", ==, 40 << 20);
    }
}

/* fimrc's threads and memory, in programs that choose their own sandbox, scheduling and limits. */
#include "tests/suites/checks.h"

#include <stdlib.h>

#define BRIEF PATIENT "TIMEOUT=30 "

static const char *const refused_calls[] = {
    "close", "fcntl",      "fstat",       "futex",     "getdents64", "get_robust_list",
    "ioctl", "membarrier", "munmap",      "nanosleep", "newfstatat", "openat",
    "ppoll", "read",       "sched_yield", "tgkill",
};

TEST_EACH(nothing_hangs_spins_or_goes_stale_once_a_filter_refuses, HOST, refused_calls)
{
    passes(run_preloaded(BRIEF "FIMRC_STATS=off safety is_refused %s", refused_calls[row]));
}

TEST(nothing_hangs_or_spins_in_a_program_that_may_have_no_descriptor, HOST)
{
    passes(run_preloaded(BRIEF "FIMRC_STATS=off safety gives_up_its_descriptors"));
}

/* fimrc never calls acct, so it goes on caching under that filter. */
static const char *const fatal_calls[] = {"ppoll seccomp", "membarrier seccomp", "read seccomp",
                                          "ioctl prctl",   "openat prctl",       "acct seccomp"};

TEST_EACH(a_program_survives_its_filter_that_kills_for, HOST, fatal_calls)
{
    passes(run_preloaded(BRIEF "FIMRC_STATS=off safety would_be_killed_for %s", fatal_calls[row]));
}

TEST(a_program_survives_such_a_filter_from_before_its_first_fabric, HOST)
{
    passes(run_preloaded(BRIEF "FIMRC_STATS=off safety enters_its_sandbox_first membarrier"));
}

TEST(the_threads_and_the_descriptor_go_with_the_last_fabric, ANY_HOST)
{
    EXPECT_COUNTER(passes(run_preloaded(BRIEF "safety closes_its_last_fabric")), "totals.hits", >=, 50);
}

static const char *const creators[] = {"ordinary", "idle", "real_time", "real_time_later"};

TEST_EACH(the_threads_take_neither_the_core_nor_the_priority_of_a_thread_that_is, HOST, creators)
{
    passes(run_preloaded(BRIEF "safety registers_on_one_core %s", creators[row]));
}

static const char *const low_priorities[] = {"nice", "idle"};

TEST_EACH(an_ordinary_thread_replaces_threads_that_are_stuck_at, HOST, low_priorities)
{
    passes(
        run_preloaded(PATIENT "TIMEOUT=30 safety registers_first_at_a_low_priority %s", low_priorities[row]));
}

TEST(the_threads_are_not_replaced_by_others_that_would_be_as_low, HOST)
{
    passes(run_preloaded(PATIENT "nice -n -5 safety resets_the_priority_of_new_threads"));
}

TEST(an_unmap_does_not_wait_for_a_real_time_poller, RDMA)
{
    passes(run_preloaded(PATIENT OWN_CACHE_OFF "safety unmaps_beside_a_real_time_poller"));
}

TEST(large_thread_local_variables_leave_the_reaper_its_stack, HOST)
{
    struct run run = passes(run_preloaded(BRIEF "large_tls has_a_provider_that_needs_stack_to_close"));

    EXPECT_COUNTER(run, "totals.hits", ==, 1);
}

TEST(fimrcs_threads_keep_only_the_thread_local_variables_that_they_use, HOST)
{
    passes(run_preloaded(BRIEF "large_tls reads_the_reapers_variables_in_a_child"));
}

TEST(mremap_works_across_watched_pieces_after_chroot, HOST | RDMA)
{
    passes(run_preloaded("FIMRC_STATS=off safety remaps_two_pieces_without_proc"));
}

TEST(mlockall_makes_little_of_fimrcs_memory_resident, HOST)
{
    const long plain_kib = atol(passes(run_plain("safety locks_all_its_memory")).out);

    EXPECT_THAT(atol(passes(run_preloaded("safety locks_all_its_memory")).out) - plain_kib, <, 16 << 10);
    passes(run_preloaded("safety locks_all_its_memory on_fault"));
}

TEST(after_mlockall_a_thread_that_gets_the_reapers_arena_has_a_locked_heap, HOST)
{
    passes(run_preloaded("safety locks_all_and_starts_a_thread"));
}

TEST(fimrcs_stacks_do_not_count_against_the_limit_for_mlockall, HOST)
{
    const char *command = "MALLOC_ARENA_MAX=1 safety counts_what_it_locks";
    /* With the cache off, the library's own code and variables are mapped all the same. */
    const long off_kib = atol(passes(run_preloaded("FIMRC_MODE=off %s", command)).out);

    EXPECT_THAT(atol(passes(run_preloaded("%s", command)).out) - off_kib, <, 1 << 10);
}

static const char *const moments[] = {"while_open", "after_closing"};

TEST_EACH(fimrcs_tables_and_arenas_do_not_count_against_the_limit_for_mlockall, RDMA, moments)
{
    const long plain_kib = atol(passes(run_plain("safety locks_all_under_a_limit 0 %s", moments[row])).out);

    passes(run_preloaded("safety locks_all_under_a_limit %ld %s", plain_kib + (16 << 10), moments[row]));
}

/* One test for each defence, arranged so that no other defence can stand in for it. */
#include "tests/suites/checks.h"

#define HOOKS_ALONE STALE_SETTINGS "FIMRC_USERFAULTFD=no STALE_ALLOW=unwatched "

TEST(memory_that_cannot_be_watched_is_not_cached, HOST)
{
    passes(run_preloaded(HOOKS_ALONE "stale pin file_truncate child_punch stack_of_a_c11_thread"));
}

TEST(a_stack_is_cached_until_its_thread_ends_and_keeps_no_remote_key, HOST)
{
    EXPECT_COUNTER(passes_either_way("", "uses_stacks"), "bypasses.stack", ==, 4);
}

TEST(the_allocator_hooks_see_what_glibc_unmaps_by_itself, HOST)
{
    passes(run_preloaded(HOOKS_ALONE "STALE_SETTLE=1 stale pin free_mmapped realloc_shrink"));
}

TEST(the_mapping_hooks_see_pages_go, HOST)
{
    passes(run_preloaded(HOOKS_ALONE "STALE_SETTLE=1 stale pin madv_dontneed munmap_middle"));
}

TEST(userfaultfd_sees_calls_that_go_around_libc, HOST)
{
    passes(run_preloaded(STALE_SETTINGS "stale pin asm_madvise uring_madvise asm_munmap_then_asm_mmap"));
}

TEST(nothing_is_cached_between_a_hook_and_its_call, HOST)
{
    passes(run_preloaded(PATIENT "FIMRC_USERFAULTFD=no LD_PRELOAD=\"$LIBFIMRC $PLUGINS/forwarder.so\" "
                                 "safety registers_in_the_middle_of_a_release"));
}

TEST(an_sbrk_invalidates_what_it_really_took, HOST)
{
    passes(run_preloaded(PATIENT "FIMRC_USERFAULTFD=no LD_PRELOAD=\"$LIBFIMRC $PLUGINS/forwarder.so\" "
                                 "safety moves_the_break_in_the_middle_of_an_sbrk"));
}

TEST(a_new_mapping_proves_that_the_old_pages_are_gone, HOST)
{
    passes(run_preloaded(HOOKS_ALONE "stale pin asm_munmap asm_munmap_then_growth asm_munmap_then_malloc"));
}

TEST(a_miss_whose_pages_change_meanwhile_is_not_cached, HOST)
{
    EXPECT_COUNTER(passes_either_way("", "unmaps_in_the_middle_of_a_miss"), "bypasses.changing", ==, 1);
}

TEST(the_report_names_all_four_layers_as_at_work, HOST)
{
    struct run run = passes(run_preloaded("safety caches watched"));

    expect_layer(run, "mapping_kinds", true, "");
    expect_layer(run, "allocator", true, "glibc");
    expect_layer(run, "mapping_calls", true, "");
    expect_layer(run, "userfaultfd", true, "");
}

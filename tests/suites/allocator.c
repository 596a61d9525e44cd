/* A program keeps the allocator that it would have had without fimrc. */
#include "tests/suites/allocators.h"
#include "tests/suites/checks.h"

#include <signal.h>

TEST(a_plugin_keeps_its_own_operator_new, HOST)
{
    passes(run_plain("bystander runs_plugin $PLUGINS/own_new.so"));
    passes(run_preloaded("bystander runs_plugin $PLUGINS/own_new.so"));
}

/* The allocator's start-up makes the first call of a hook, which hangs if the hook allocates. */
TEST_EACH(a_program_starts_under, HOST, allocators)
{
    passes(
        run_preloaded("TIMEOUT=20 %s bystander allocates_on_two_threads", with_allocator(allocators[row])));
}

TEST(a_program_starts_with_jemalloc_linked_in, HOST)
{
    need("bystander-jemalloc");
    passes(run_preloaded("TIMEOUT=20 bystander-jemalloc allocates_on_two_threads"));
}

static const char *const resizes[] = {"doubles_sparse_buffers", "shrinks_aligned_buffers"};

TEST_EACH(realloc_makes_no_copy_for_a_closed_key_when_a_program, HOST, resizes)
{
    passes(run_plain("safety %s", resizes[row]));
    passes(run_preloaded(PATIENT "safety %s", resizes[row]));
}

static const struct allocator with_own_heaps[] = {{"jemalloc", "libjemalloc.so.2"},
                                                  {"mimalloc", "libmimalloc.so"}};

TEST_EACH(no_block_of_a_destroyed_heap_is_reused_under, HOST, with_own_heaps)
{
    passes(run_preloaded(PATIENT "%s safety destroys_its_own_heaps %s local",
                         with_allocator(with_own_heaps[row]), with_own_heaps[row].name));
}

TEST_EACH(no_block_of_a_destroyed_heap_is_freed_late_under, HOST, with_own_heaps)
{
    passes(run_preloaded(PATIENT "%s safety destroys_its_own_heaps %s remote",
                         with_allocator(with_own_heaps[row]), with_own_heaps[row].name));
}

TEST(no_block_is_destroyed_with_a_heap_that_adopts_its_page_under_mimalloc, HOST)
{
    with_allocator(with_own_heaps[1]);
    passes(run_preloaded(
        PATIENT "LD_PRELOAD=$LIBFIMRC:libmimalloc.so safety destroys_a_heap_after_a_worker_has_ended"));
}

static const char *const tcmalloc_habits[] = {"follows_its_messages_with_a_vector",
                                              "has_tcmalloc_return_registered_pages"};

TEST_EACH(freed_memory_is_available_under_tcmalloc_when_a_program, HOST, tcmalloc_habits)
{
    with_allocator(allocators[2]);
    passes(run_preloaded(PATIENT "LD_PRELOAD=$LIBFIMRC:%s safety %s", allocators[2].library,
                         tcmalloc_habits[row]));
}

TEST_EACH(blocks_are_parked_on_request_under, HOST, with_own_heaps)
{
    passes(run_preloaded(PATIENT "FIMRC_FREE=keep %s safety allocates_for_each_message 1M",
                         with_allocator(with_own_heaps[row])));
}

/* From glibc 2.34 the checks are in a library of their own, which defines malloc under no default version. */
static const char *heap_checks(void)
{
    const bool built_in = strverscmp(passes(run_plain("bystander prints_glibc_version")).out, "2.34") < 0;

    return built_in ? "" : "libc_malloc_debug.so.0";
}

static const struct {
    const char *name, *arguments;
} overruns[] = {
    {"with no fabric", "bystander overruns_a_block"},
    {"in a registered block", "heap_checks overruns_a_registered_block"},
    {"under mcheck", "MALLOC_CHECK_=0 heap_checks-mcheck overruns_a_registered_block"},
};

TEST_EACH(malloc_check_catches_an_overrun, HOST, overruns)
{
    const char *library = heap_checks(), *arguments = overruns[row].arguments;

    EXPECT_THAT(run_plain("MALLOC_CHECK_=3 LD_PRELOAD=%s %s", library, arguments).status, ==, 128 + SIGABRT);
    EXPECT_THAT(run_preloaded("MALLOC_CHECK_=3 LD_PRELOAD=\"$LIBFIMRC %s\" %s", library, arguments).status,
                ==, 128 + SIGABRT);
}

TEST(malloc_check_finds_no_fault_in_a_clean_program, HOST)
{
    struct run run = passes(run_preloaded(
        "MALLOC_CHECK_=3 LD_PRELOAD=\"$LIBFIMRC %s\" heap_checks stays_in_bounds", heap_checks()));

    EXPECT_COUNTER(run, "totals.hits", >, 0);
}

TEST(mcheck_finds_no_fault_in_a_clean_program, HOST)
{
    struct run run = passes(
        run_preloaded("LD_PRELOAD=\"$LIBFIMRC %s\" heap_checks-mcheck stays_in_bounds", heap_checks()));

    EXPECT_CONTAINS(run.err, "off under mcheck");
}

TEST(a_program_that_calls_mcheck_itself_gets_no_second_thread, HOST)
{
    struct run run = passes(run_preloaded(
        "CALL_MCHECK=1 LD_PRELOAD=\"$LIBFIMRC %s\" loader local $PLUGINS/fabric_user.so", heap_checks()));

    EXPECT_CONTAINS(run.err, "off under mcheck");
}

/* Even one allocation would move the program's blocks, and would make its own call of mcheck() fail. */
TEST(nothing_is_allocated_before_main, HOST)
{
    passes(run_plain("bystander finds_the_heap_unused"));
    passes(run_preloaded("bystander finds_the_heap_unused"));
}

TEST(a_library_with_only_the_older_hash_table_is_forwarded_to, HOST)
{
    passes(run_preloaded("LD_PRELOAD=\"$LIBFIMRC $PLUGINS/odd_tables.so\" bystander is_marked_by valloc"));
}

TEST(an_indirect_function_is_forwarded_to, HOST)
{
    passes(run_preloaded("LD_PRELOAD=\"$LIBFIMRC $PLUGINS/odd_tables.so\" bystander is_marked_by pvalloc"));
}

TEST(only_userfaultfd_allows_caching_under_an_unknown_allocator_with_its_own_delete, HOST)
{
    const char *settings = "LD_PRELOAD=\"$LIBFIMRC $PLUGINS/hidden_delete.so\"";
    struct run run = passes(run_preloaded(
        PATIENT "FIMRC_USERFAULTFD=no STALE_ALLOW=unwatched,uncached %s stale pin control", settings));

    expect_layer(run, "allocator", true, "operator delete");
    EXPECT_COUNTER(run, "bypasses.unwatched", ==, counter(run.report, "totals.requests"));
    passes(run_preloaded(STALE_SETTINGS "STALE_SETTLE=1 STALE_ALLOW=hidden_free %s stale pin cxx_delete",
                         settings));
}

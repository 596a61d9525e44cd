/* Valgrind and the sanitizers find nothing in a clean program, and still find the fault in a faulty one. */
#include "tests/harness/harness.h"

#define VALGRIND "FIMRC_STATS=off valgrind --quiet --error-exitcode=9 "
#define CLEAN_PROGRAM "stays_in_bounds_on_two_threads"

TEST(valgrind_runs_a_clean_program_cleanly, HOST)
{
    need("valgrind");
    EXPECT_TEXT(passes(run_preloaded(VALGRIND "--leak-check=full heap_checks " CLEAN_PROGRAM)).err, "");
}

/*
 * With this option Valgrind leaves fimrc's malloc and free in place, and guards the bytes before each block.
 */
TEST(valgrind_finds_no_error_in_fimrc_when_it_is_kept_on, HOST)
{
    need("valgrind");
    passes(run_preloaded("FIMRC_MODE=cache " VALGRIND
                         "--soname-synonyms=somalloc=none heap_checks stays_in_bounds"));
}

TEST(thread_sanitizer_runs_a_clean_program_cleanly, HOST)
{
    EXPECT_TEXT(passes(run_preloaded("FIMRC_STATS=off heap_checks-thread-sanitizer " CLEAN_PROGRAM)).err, "");
}

TEST(whoever_expects_a_report_hears_why_there_is_none, HOST)
{
    struct run run = passes(run_preloaded("heap_checks-thread-sanitizer stays_in_bounds"));

    EXPECT_CONTAINS(run.err, "off under ThreadSanitizer");
    EXPECT(run.report == NULL);
}

TEST(the_mode_keeps_fimrc_on_under_thread_sanitizer, HOST)
{
    struct run run = run_preloaded(
        "FIMRC_MODE=cache TSAN_OPTIONS=report_bugs=0 heap_checks-thread-sanitizer stays_in_bounds");

    EXPECT_COUNTER(passes(run), "totals.hits", >, 0);
}

TEST(address_sanitizer_catches_an_overrun_in_a_registered_block, HOST)
{
    const char *program =
        "ASAN_OPTIONS=verify_asan_link_order=0:detect_leaks=0 heap_checks-address-sanitizer";

    EXPECT_COUNTER(passes(run_preloaded("%s stays_in_bounds", program)), "totals.hits", >, 0);
    EXPECT_CONTAINS(run_preloaded("%s overruns_a_registered_block", program).err, "heap-buffer-overflow");
}

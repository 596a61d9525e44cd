/* The life of a process. tests/suites/watcher.c has the program that closes every descriptor. */
#include "tests/suites/checks.h"

#include <stdlib.h>

enum { STACK_PROMISE = 2048 };

static const char *const events[] = {
    "forks_among_busy_threads",
    "forks_while_a_thread_is_inside_the_provider",
    "forks_from_inside_a_registration",
    "vforks",
    "spawns",
    "execs",
    "sets_its_group",
    "daemonises",
    "exits_while_threads_register",
    "ends_threads",
    "has_a_cancellation_pending",
    "is_cancelled_inside_the_provider",
    "cancels_busy_threads",
    "unmaps_in_a_signal_handler",
};

TEST_EACH(nothing_hangs_or_goes_stale_in_a_program_that, HOST, events)
{
    passes_either_way("", events[row]);
}

/* Otherwise the unmaps of its other threads could close the parent's region along with its huge page. */
TEST(a_child_of_a_raw_clone_leaves_its_parents_region_alone, HOST)
{
    passes_either_way("FIMRC_MAX_BYTES=unlimited", "forks_around_libc");
}

TEST(a_daemon_gets_a_watcher_of_its_own, HOST)
{
    passes(run_preloaded(PATIENT "safety daemonises watched"));
}

static const struct {
    const char *name, *arguments;
} endings[] = {
    {"as the last thread", "alone"},
    {"before another thread first registers", "before"},
    {"while another thread carries on", "after"},
};

TEST_EACH(the_process_ends_and_reports_when_main_calls_pthread_exit, HOST, endings)
{
    struct run run = passes_either_way("", text_of("ends_its_main_thread %s", endings[row].arguments));

    EXPECT_COUNTER(run, "totals.hits", >, 0);
}

TEST(the_watcher_outlasts_the_main_thread, HOST)
{
    passes(run_preloaded(PATIENT "safety ends_its_main_thread after watched"));
}

TEST(the_reporter_does_not_keep_a_process_alive, HOST)
{
    passes(run_preloaded("FIMRC_STATS_INTERVAL=10s safety ends_its_main_thread before"));
    passes(run_preloaded("FIMRC_STATS_INTERVAL=10s safety ends_its_main_thread after"));
}

/* The pin provider holds a reference to libfabric, so only without it can libfabric really go. */
static const struct {
    const char *name, *command;
} unloadings[] = {
    {"after its domain is closed", "env -u FI_PROVIDER_PATH unload unloads tcp closed"},
    {"with idle entries", "env -u FI_PROVIDER_PATH unload unloads tcp open"},
    {"with idle entries that pin", "unload unloads pin open"},
};

TEST_EACH(memory_can_be_released_once_libfabric_is_unloaded, EVERY_HOST, unloadings)
{
    EXPECT_COUNTER(passes(run_preloaded("%s", unloadings[row].command)), "totals.hits", ==, 4);
}

TEST(a_late_destructor_can_release_and_register, ANY_HOST)
{
    EXPECT_CONTAINS(passes(run_preloaded("unload leaves_it_to_a_destructor pin")).out, "released");
}

static const char *const stack_settings[] = {"FIMRC_USERFAULTFD=try", "FIMRC_USERFAULTFD=no",
                                             "FIMRC_VERIFY=yes"};

/* Beyond what the same calls need without fimrc. */
TEST_EACH(hooks_and_misses_use_under_2_KiB_of_stack, HOST, stack_settings)
{
    char *plain = passes(run_plain("safety measures_its_stack")).out;
    char *preloaded = passes(run_preloaded("%s safety measures_its_stack", stack_settings[row])).out;

    EXPECT_CONTAINS(preloaded, "eviction");
    while (*preloaded) {
        const char *step = strsep(&preloaded, " ");
        strsep(&plain, " ");
        long extra = strtol(strsep(&preloaded, "\n"), NULL, 10) - strtol(strsep(&plain, "\n"), NULL, 10);
        EXPECT_MSG(extra < STACK_PROMISE, "%s takes %ld more bytes of stack", step, extra);
    }
}

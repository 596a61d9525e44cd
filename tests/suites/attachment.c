/* The user learns whether fimrc attached: the line that stands in for a report, and fimrc run --require. */
#include "tests/harness/harness.h"

#include <unistd.h>

#define UNSEEN "fimrc saw no fabric"

static const struct {
    const char *name, *command;
} unseen[] = {
    {"a_handle", "through_handle pin"},
    {"deep_binding", "deep_loader \"$PLUGINS/heap_user.so\" now"},
    {"a_hook_that_is_loaded_but_off",
     "FI_PROVIDER_PATH=\"$FI_PROVIDER_PATH:$BUILD/fimrc-hook\" through_handle pin"},
};

TEST_EACH(a_line_explains_the_missing_report_with, HOST_2, unseen)
{
    struct run run = passes(run_preloaded("%s", unseen[row].command));

    EXPECT(run.report == NULL);
    EXPECT_CONTAINS(run.err, UNSEEN);
}

static const struct {
    const char *name, *command;
} silent[] = {
    {"a_program_that_links_libfabric_and_opens_nothing", "libfabric_version"},
    {"a_fabric_that_was_seen", "fimrc run through_handle pin"},
    {"no_report_asked_for", "FIMRC_STATS=off through_handle pin"},
    {"fimrc_switched_off", "FIMRC_MODE=off through_handle pin"},
};

TEST_EACH(there_is_no_such_line_for, HOST_2, silent)
{
    EXPECT_TEXT(passes(run_preloaded("%s", silent[row].command)).err, "");
}

static const struct {
    const char *name, *command;
    int status;
} required[] = {
    {"attached", "workload cycle", 0},
    {"attached_through_the_hook", "through_handle pin", 0},
    {"attached_in_a_grandchild_with_no_report", "-q sh -c 'workload cycle; true'", 0},
    {"attached_under_another_require", "fimrc run --require workload cycle", 0},
    {"attached_and_failing", "workload leaves", 42},
    {"no_fabric", "true", 125},
    {"no_fabric_and_failing", "sh -c 'exit 3'", 3},
    {"preload_lost", "env -u LD_PRELOAD workload cycle", 125},
    {"hook_lost", "env -u FI_HOOK through_handle pin", 125},
    {"switched_off", "--mode off workload cycle", 125},
    {"not_found", "./absent", 127},
    {"killed", "sh -c 'kill -USR1 $$'", 138},
};

TEST_EACH(require_gives_the_status_for, HOST_2, required)
{
    struct run run = run_plain("TMPDIR=\"$SCRATCH\" env --ignore-signal=CHLD fimrc run --require %s",
                               required[row].command);

    EXPECT_THAT(run.status, ==, required[row].status);
    EXPECT_THAT(!!strstr(run.err, "never attached"), ==, required[row].status == 125);
    EXPECT(!strstr(run.err, "is not an option"));
    EXPECT_TEXT(passes(run_shell("ls -A")).out, "");
}

TEST(require_passes_a_signal_on_to_the_program, HOST)
{
    struct run run = run_shell("fimrc run --require sh -c 'trap \"exit 7\" TERM; touch ready; "
                               "while :; do sleep 0.02; done' & "
                               "until [ -e ready ]; do sleep 0.02; done; kill $!; wait $!");

    EXPECT_THAT(run.status, ==, 7);
}

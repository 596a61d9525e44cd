/* What a process reports, and where. */
#include "tests/suites/checks.h"

#include <stdlib.h>

static json_t *report_in(const char *path)
{
    json_t *report = json_load_file(path, 0, NULL);
    EXPECT_MSG(report, "no report in %s; the folder holds:\n%s", path, run_shell("ls -AR").out);
    return report;
}

static void expect_listing(const char *expected)
{
    EXPECT_TEXT(passes(run_shell("ls -A | tr '\\n' ' '")).out, expected);
}

static long long sum_of(const json_t *counters, const char *key)
{
    long long sum = 0;
    const char *name;
    json_t *value;
    size_t i;
    json_object_foreach((json_t *)counters, name, value) sum += json_integer_value(value);
    json_array_foreach(counters, i, value) sum += counter(value, key);
    return sum;
}

TEST(every_miss_and_bypass_has_a_reason_a_size_and_a_domain, ANY_HOST)
{
    static const char *const outcomes[] = {"misses", "bypasses", "hits"};
    static const char *const workloads[] = {"skewed", "shared", "churn"};
    for (int i = 0; i < 9; i++) {
        const char *outcome = outcomes[i % 3];
        static struct run run;
        if (i % 3 == 0)
            run = passes(run_preloaded("FIMRC_MAX_BYTES=2M workload %s", workloads[i / 3]));
        long long total = counter(run.report, text_of("totals.%s", outcome));
        EXPECT_THAT(sum_of(json_object_get(run.report, "sizes"), outcome), ==, total);
        EXPECT_THAT(sum_of(json_object_get(run.report, "domains"), outcome), ==, total);
        if (i % 3 < 2)
            EXPECT_THAT(sum_of(json_object_get(run.report, outcome), NULL), ==, total);
        else
            EXPECT_COUNTER(run, "totals.requests", ==, total + atoll(run.out));
    }
}

TEST(the_text_says_what_happened_at_a_glance, HOST)
{
    static const char *const parts[] = {
        "fimrc: workload, pid ",
        "requests   40\n",
        "hits       36    90%\n",
        "misses      4    10%  first use 4\n",
        "bypasses    0\n",
        "spared 36 real registrations",
        "evictions 0",
        "invalidations 0",
        "bytes 4 MiB (limit 1 GiB)",
        "time in real registrations",
        "40 up to 1 MiB (90% hit)",
        ": cached",
        "allocator",
        "FIMRC_MAX_BYTES=1G",
    };
    struct run run = passes(run_preloaded("FIMRC_STATS=stderr FIMRC_MAX_BYTES=1024m workload cycle 4 1M 10"));
    for (size_t i = 0; i < sizeof parts / sizeof *parts; i++)
        EXPECT_CONTAINS(run.err, parts[i]);
    EXPECT(!strstr(run.err, "advice"));
}

TEST(no_saving_is_claimed_where_nothing_pins, HOST)
{
    struct run run = passes(run_preloaded("PROVIDER=tcp workload cycle 1 4K 1000"));
    EXPECT_COUNTER(run, "totals.hits", ==, 999);
    EXPECT_COUNTER(run, "estimate.saved_ns", ==, 0);
}

/* A few cold misses say little about what the hits would have cost. */
TEST(the_text_gives_a_saving_only_where_the_calls_were_timed, HOST)
{
    EXPECT(!strstr(passes(run_preloaded("FIMRC_STATS=stderr workload cycle 1 2M 1000")).err, " about "));
    EXPECT_COUNTER(passes(run_preloaded("workload cycle 1 2M 1000")), "estimate.saved_ns", >, 0);
    EXPECT_CONTAINS(
        passes(run_preloaded("FIMRC_STATS=stderr FIMRC_MODE=observe workload cycle 1 2M 1000")).err,
        "would have spared 999 real registrations, and ");

    struct run run = passes(run_preloaded("FIMRC_MODE=observe workload cycle 1 2M 1000"));
    EXPECT_COUNTER(run, "totals.observed_close_ns", >, 0);
    EXPECT_COUNTER(run, "estimate.saved_ns", ==,
                   counter(run.report, "totals.observed_hit_ns") +
                       counter(run.report, "totals.observed_close_ns"));
}

TEST(a_bad_value_gets_one_line_and_the_default, HOST)
{
    struct run run = passes(run_preloaded("FIMRC_MAX_BYTES='lots\nof it' workload cycle"));
    EXPECT_TEXT(run.err,
                "fimrc: FIMRC_MAX_BYTES=\"lots\\x0aof it\" is not valid: expected auto, unlimited or a "
                "size such as 512M or 3G; using auto\n");
    EXPECT_COUNTER(run, "totals.hits", ==, 9);
}

static const char *const guarded[] = {"FIMRC_MODE", "FIMRC_REMOTE"};

TEST_EACH(a_bad_value_gets_the_most_cautious_choice, HOST, guarded)
{
    struct run run = passes(run_preloaded("%s=raed RIGHTS=read workload cycle", guarded[row]));
    EXPECT_CONTAINS(run.err, "; using off\n");
    EXPECT_TEXT(run.out, "10\n");
}

TEST(an_unknown_name_gets_the_nearest_known_one, HOST)
{
    EXPECT_TEXT(passes(run_preloaded("FIMRC_MAXBYTES=1G workload cycle")).err,
                "fimrc: FIMRC_MAXBYTES is not an option and is ignored: did you mean FIMRC_MAX_BYTES?\n");
    EXPECT_TEXT(passes(run_preloaded("FIMRC_LOG=error FIMRC_MAXBYTES=1G workload cycle")).err, "");
}

TEST(a_process_that_opens_no_fabric_writes_nothing, HOST)
{
    struct run run =
        passes(run_preloaded("FIMRC_STATS=reports/ FIMRC_STATS_INTERVAL=10ms FIMRC_MODE=bad sleep 0.1"));
    EXPECT_TEXT(run.err, "");
    expect_listing("");
}

static const char *const launchers[] = {"OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK", "SLURM_PROCID"};

TEST_EACH(the_path_names_host_pid_rank_and_program, HOST, launchers)
{
    struct run run =
        passes(run_shell("export SLURM_PROCID=1 %s=37; echo -n $(uname -n)-$$-37-workload-%%.json; "
                         "exec fimrc run --stats %%h-%%p-%%r-%%e-%%%%.json workload cycle >/dev/null",
                         launchers[row]));
    EXPECT_THAT(counter(report_in(run.out), "rank"), ==, 37);
}

TEST(processes_that_share_a_path_each_keep_their_report, HOST)
{
    passes(run_shell("touch out.json; for i in 1 2 3 4 5 6; do fimrc run --stats out.json workload cycle 1 "
                     "4K $i & done; wait"));
    json_t *merged = json_loads(passes(run_plain("fimrc report --json .")).out, 0, NULL);
    EXPECT_THAT(counter(merged, "totals.requests"), ==, 21);
    EXPECT_TEXT(run_shell("ls -A | wc -l").out, "6\n");
}

TEST(reports_on_one_stderr_do_not_interleave, HOST)
{
    struct run run =
        passes(run_shell("for i in 1 2 3 4 5 6; do fimrc run workload cycle 2>&1 >/dev/null & done | "
                         "awk '/^fimrc:/ { print \"\" } { printf \"%%s \", $1 }' | sort -u | grep ."));
    EXPECT_MSG(strstr(run.out, "fimrc: requests hits") == run.out && !strchr(run.out, '\n')[1], "%s",
               run.out);
}

TEST(a_forked_child_reports_only_what_it_opened_itself, HOST)
{
    passes(run_preloaded("FIMRC_STATS=reports/ workload forks"));
    EXPECT_TEXT(passes(run_shell("grep -h '\"requests\"' reports/* | sort | tr -d ' \\n'")).out,
                "\"requests\":10,\"requests\":3,");
}

static const struct {
    const char *name, *path, *how, *complaint;
} mishaps[] = {
    {"missing_folder", "absent/out.json", "", "absent/out.json: No such file or directory\n"},
    {"full_disk", "/dev/full", "", "/dev/full: No space left on device\n"},
    {"file_size_limit", "out.json", "no_room", "out.json: File too large\n"},
    {"broken_pipe", "stderr", "broken_pipe", NULL},
    {"pending_cancellation", "/dev/null", "cancelled", NULL},
};

TEST_EACH(a_report_that_fails_leaves_no_file_and_the_exit_status, HOST, mishaps)
{
    struct run run = run_preloaded("FIMRC_STATS=%s workload leaves %s", mishaps[row].path, mishaps[row].how);
    EXPECT_THAT(run.status, ==, 42);
    if (mishaps[row].complaint)
        EXPECT_CONTAINS(run.err, mishaps[row].complaint);
    EXPECT_THAT(strlen(run.err), ==, mishaps[row].complaint ? strcspn(run.err, "\n") + 1 : 0);
    expect_listing("");
}

TEST(a_relative_path_is_where_the_program_started, HOST)
{
    EXPECT_THAT(run_preloaded("FIMRC_STATS=out.json workload leaves elsewhere").status, ==, 42);
    EXPECT_THAT(counter(report_in("out.json"), "totals.hits"), ==, 9);
}

static const char *const triggers[] = {"FIMRC_STATS_INTERVAL=20ms", "FIMRC_STATS_SIGNAL=USR1"};

TEST_EACH(a_daemon_keeps_one_report_up_to_date, HOST, triggers)
{
    passes(run_preloaded("%s FIMRC_STATS=out.json workload daemon out.json %s", triggers[row],
                         row ? "signal" : ""));
    EXPECT(json_is_false(json_object_get(report_in("out.json"), "final")));
    EXPECT_TEXT(run_shell("ls").out, "out.json\n");
}

static const char *const predictable[] = {"workload skewed",
                                          "FIMRC_MAX_BYTES=3M workload skewed",
                                          "workload churn 3",
                                          "RIGHTS=remote workload churn 3",
                                          "RIGHTS=remote workload slices",
                                          "FIMRC_MAX_REGIONS=40 workload cycle 50 16K 20"};

static double hit_rate(struct run run)
{
    return 100.0 * counter(run.report, "totals.hits") / counter(run.report, "totals.requests");
}

TEST_EACH(observing_changes_no_call_and_predicts_the_hit_rate, HOST, predictable)
{
    struct run observed = passes(run_preloaded("FIMRC_MODE=observe %s", predictable[row]));
    struct run cached = passes(run_preloaded("%s", predictable[row]));
    EXPECT_COUNTER(observed, "totals.requests", ==, atoll(observed.out));
    EXPECT_COUNTER(cached, "totals.hits", >, 0);
    const double difference = hit_rate(observed) - hit_rate(cached);
    EXPECT_MSG(-5 < difference && difference < 5, "the hit rates differ by %.1f points", difference);
}

static const char *const portable[] = {"workload keys 1", "workload slices", "RIGHTS=remote workload slices",
                                       "workload churn 3", "FIMRC_MAX_BYTES=3M workload skewed"};

TEST_EACH(observing_on_tcp_predicts_the_hit_rate_of_a_provider_that_pins, HOST_2, portable)
{
    const double difference =
        hit_rate(passes(run_preloaded("FIMRC_MODE=observe PROVIDER=tcp %s", portable[row]))) -
        hit_rate(passes(run_preloaded("%s %s", ROOM_FOR_PARTS, portable[row])));

    EXPECT_MSG(-5 < difference && difference < 5, "the hit rates differ by %.1f points", difference);
}

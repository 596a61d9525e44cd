/* Debian's Slurm, with two nodes on this host. */
#include "tests/harness/harness.h"
#include "tests/suites/network.h"

static struct run on_slurm(const char *script)
{
    need("srun");
    need("/usr/sbin/slurmd");
    need("/usr/sbin/slurmctld");
    if (geteuid() != 0)
        skip("Slurm's daemons need root");
    setenv("SLURM_SCRIPT", script, 1);
    return run_isolated("\"$ROOT/tests/cluster/slurm-run\" \"$SLURM_SCRIPT\"");
}

static const struct {
    const char *name, *script;
} orders[] = {
    {"after_srun", "srun -N2 -n4 fimrc run --require --stats 'rank-%r.json' -- workload cycle"},
    {"before_srun", "fimrc run --stats 'rank-%r.json' -- srun -N2 -n4 workload cycle"},
    {"in_an_allocation_with_pmi2",
     "salloc -N2 -n4 srun --mpi=pmi2 fimrc run --stats 'rank-%r.json' -- workload cycle"},
};

TEST_EACH(each_task_reports_its_rank_with_fimrc_run, HOST, orders)
{
    passes(on_slurm(orders[row].script));
    EXPECT_TEXT(passes(run_shell("echo *.json")).out, "rank-0.json rank-1.json rank-2.json rank-3.json\n");
    for (int rank = 0; rank < 4; rank++) {
        const json_t *report = json_load_file(text_of("rank-%d.json", rank), 0, NULL);

        EXPECT_THAT(counter(report, "rank"), ==, rank);
        EXPECT_THAT(counter(report, "totals.hits"), ==, 9);
    }
    EXPECT_CONTAINS(passes(run_plain("fimrc report .")).out, "workload, 4 processes");
}

TEST(require_fails_the_step_if_one_task_ran_without_fimrc, HOST)
{
    struct run run =
        on_slurm("srun -N2 fimrc run -q --require sh -c '[ $SLURM_PROCID = 1 ] || workload cycle'");

    EXPECT_THAT(run.status, ==, 125);
    EXPECT_CONTAINS(run.err, "task 1: Exited with exit code 125");
}

static const struct {
    const char *name, *flags;
} meetings[] = {{"files", ""}, {"an_address", "--listen 127.0.0.1"}};

TEST_EACH(check_passes_between_two_tasks_that_meet_through, HOST_2, meetings)
{
    struct run run =
        passes(on_slurm(text_of("srun -N2 fimrc check --provider tcp --json %s", meetings[row].flags)));
    const json_t *result = json_loads(run.out, 0, NULL);

    EXPECT_MSG(json_is_string(json_object_get(result, "peer_host")), "%s", run.out);
    EXPECT_THAT(counter(result, "cases.late_write.with.hits"), >, 0);
    EXPECT_TEXT(passes(run_shell("ls -A")).out, ".slurm\n");
}

/* An allocation's own shell has the job's variables, but no second task will come. */
TEST(check_runs_on_one_host_in_an_allocation_of_two, HOST_2)
{
    EXPECT_CONTAINS(passes(on_slurm("salloc -N2 fimrc check --provider tcp")).out, "on one host");
}

TEST(srun_exits_1_when_the_check_finds_something_worse, HOST_2)
{
    struct run run = on_slurm("cp $BUILD/fimrc $BUILD/tests/mutants/revocation/libfimrc.so . && "
                              "srun -N2 --kill-on-bad-exit ./fimrc check --provider tcp");

    EXPECT_THAT(run.status, ==, 1);
    EXPECT_CONTAINS(run.out, "FAILED: fimrc made 2 of 16 cases worse");
}

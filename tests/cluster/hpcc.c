/*
 * Debian's HPC Challenge benchmark on two ranks of Open MPI. It verifies its own results, and each test notes
 * its counts.
 */
#include "tests/harness/harness.h"
#include "tests/suites/network.h"

#define SAMPLE_INPUT "/usr/share/doc/hpcc/examples/_hpccinf.txt"
#define MPIRUN                                                                                               \
    "mpirun.openmpi --allow-run-as-root --oversubscribe --bind-to none -n 2 --mca oob_tcp_if_include lo "    \
    "--mca mpi_yield_when_idle 1 --mca pml cm --mca mtl ofi --mca btl self --mca osc pt2pt"

struct job {
    const char *results; /* The lines of its summary that do not depend on time. */
    long registrations;  /* The real ones of both ranks, counted beneath every cache. */
    json_t *report;
};

static long registrations_on_verbs(void)
{
    return atol(passes(run_shell("awk '{sum += $1} END {print sum + 0}' verbs-registrations")).out);
}

/* `start` is what stands before the program's name: variables, and then perhaps fimrc run. */
static struct job run_hpcc(const char *provider, const char *start)
{
    const char *counter_plugin = place == RDMA ? "LD_PRELOAD=$PLUGINS/count_verbs.so" : "";
    const char *script = text_of(MPIRUN " --mca mtl_ofi_provider_include '%s' env %s %s hpcc", provider,
                                 counter_plugin, start);
    struct job job = {0};

    need("hpcc");
    need(SAMPLE_INPUT);
    need("mpirun.openmpi");
    passes(run_shell("rm -rf hpccoutf.txt reports && : >verbs-registrations && "
                     "sed 's/^1000 /300 /; s/^2\\( *Ps\\)/1\\1/' " SAMPLE_INPUT " >hpccinf.txt"));
    if (place == RDMA) {
        setenv("HPCC_SCRIPT", script, 1);
        passes(run_plain("TIMEOUT=200 bash -c \"$HPCC_SCRIPT\""));
        job.registrations = registrations_on_verbs();
    } else {
        job.registrations = passes(run_isolated("%s", script)).pins;
    }
    job.results =
        passes(run_shell("grep -E '^(Success|HPL_.norm.|[A-Za-z_]*(Errors|residual|maxErr))=' hpccoutf.txt"))
            .out;
    EXPECT_CONTAINS(job.results, "Success=1\n");
    if (access("reports", F_OK) == 0)
        job.report = json_loads(passes(run_plain("fimrc report --json reports")).out, 0, NULL);
    return job;
}

#define WITH_FIMRC "fimrc run --require --stats reports/"

static double hit_rate(struct job job)
{
    return 100.0 * counter(job.report, "totals.hits") / counter(job.report, "totals.requests");
}

static struct job compare(const char *provider, const char *settings, int most_percent)
{
    const struct job without = run_hpcc(provider, settings);
    const struct job with = run_hpcc(provider, text_of("%s " WITH_FIMRC, settings));

    note("%ld real registrations without fimrc, %ld with; %lld hits in %lld requests", without.registrations,
         with.registrations, counter(with.report, "totals.hits"), counter(with.report, "totals.requests"));
    EXPECT_TEXT(with.results, without.results);
    EXPECT_THAT(with.registrations, >, 0);
    EXPECT_THAT(100 * with.registrations, <=, most_percent * without.registrations);
    return with;
}

/* libfabric alone keeps freed heap blocks pinned, and so registers fewer. */
TEST(the_results_are_the_same_on_efa, ANY_EFA)
{
    compare("efa", "", 250);
}

TEST(the_results_are_the_same_on_verbs_above_libfabrics_own_cache, RDMA)
{
    compare("verbs;ofi_rxm", "", 200);
}

TEST(the_results_are_the_same_on_verbs_and_observing_on_tcp_predicts_the_hit_rate, RDMA)
{
    const double real = hit_rate(compare("verbs;ofi_rxm", "FI_MR_CACHE_MAX_COUNT=0", 10));
    const double predicted = hit_rate(run_hpcc("tcp;ofi_rxm", WITH_FIMRC " --observe"));

    note("hit rate %.1f%% on verbs, and %.1f%% predicted on tcp", real, predicted);
    EXPECT(real - 10 < predicted && predicted < real + 10);
}

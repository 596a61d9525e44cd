/*
 * conda-forge's Intel MPI under its own activation script. It calls its own libfabric through a dlopen
 * handle.
 */
#include "tests/harness/harness.h"
#include "tests/suites/network.h"

#define MPIEXEC "mpiexec -bootstrap fork -iface lo -hosts 127.0.0.1 -n 2 "
#define PING_PONG " IMB-MPI1 PingPong -msglog 18:19 -iter 20"

/* I_MPI_FABRICS keeps two ranks on one host from using shared memory. */
static struct run run_activated(const char *provider, const char *script)
{
    const char *prefix = text_of("%s/impi", getenv("TEST_CACHE"));
    const char *whole = text_of("export CONDA_PREFIX='%s' FI_PROVIDER=%s I_MPI_FABRICS=ofi I_MPI_PIN=0; "
                                "PATH=$CONDA_PREFIX/bin:$PATH; "
                                ". \"$CONDA_PREFIX/etc/conda/activate.d/mpivars.activate.sh\"; %s",
                                prefix, provider, script);

    need(text_of("%s/bin/IMB-MPI1", prefix));
    return place == RDMA ? run_shell("%s", whole) : run_isolated("%s", whole);
}

static json_t *merged_reports(const char *provider)
{
    json_t *report = json_loads(passes(run_plain("fimrc report --json reports")).out, 0, NULL);

    EXPECT_THAT(counter(report, "processes"), ==, 2);
    EXPECT_CONTAINS(json_dumps(json_object_get(report, "domains"), 0),
                    text_of("\"provider\": \"%s\"", provider));
    return report;
}

static const struct {
    const char *name, *script;
} starts[] = {
    {"fimrc_run_after_mpiexec", MPIEXEC "fimrc run --require --stats reports/" PING_PONG},
    {"fimrc_run_before_mpiexec", "fimrc run --require --stats reports/ " MPIEXEC PING_PONG},
    {"preload_env", "cp $ROOT/preload.env . && ln -s $BUILD build && . ./preload.env && "
                    "FIMRC_STATS=reports/ " MPIEXEC PING_PONG},
};

TEST_EACH(each_rank_reports_on_tcp_with, HOST, starts)
{
    EXPECT(!strstr(passes(run_activated("tcp", starts[row].script)).err, "fimrc"));
    merged_reports("tcp");
}

TEST(the_preload_alone_says_that_it_saw_no_fabric, HOST)
{
    struct run run =
        passes(run_activated("tcp", MPIEXEC "env LD_PRELOAD=$LIBFIMRC FIMRC_STATS=stderr" PING_PONG));

    EXPECT_CONTAINS(run.err, "IMB-MPI1 loaded libfabric with dlopen");
}

/* Intel's rxm ignores FI_UNIVERSE_SIZE, and would ask for a larger completion queue than soft-RoCE has. */
#define SMALL_QUEUES "FI_OFI_RXM_MSG_TX_SIZE=15 FI_OFI_RXM_MSG_RX_SIZE=15 "

TEST(each_rank_reports_on_verbs_and_most_requests_hit, RDMA)
{
    passes(run_activated("verbs", SMALL_QUEUES "FI_MR_CACHE_MAX_COUNT=0 " MPIEXEC
                                               "fimrc run --require --stats reports/" PING_PONG));

    const json_t *report = merged_reports("verbs");
    note("%lld hits in %lld requests", counter(report, "totals.hits"), counter(report, "totals.requests"));
    EXPECT_THAT(2 * counter(report, "totals.hits"), >, counter(report, "totals.requests"));
}

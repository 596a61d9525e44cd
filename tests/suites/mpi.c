/*
 * Two ranks of packaged MPIs on soft-RoCE: Open MPI on the system's libfabric, and MPICH on libfabric 2.x.
 * Real registrations are counted at libibverbs by count_verbs.so, and each test notes its figures.
 */
#include "tests/harness/harness.h"

#include <stdlib.h>
#include <unistd.h>

/* Emulation is slow, so rxm is told to register smaller messages than it otherwise would. */
#define NETPIPE_SETTINGS "FI_MR_CACHE_MAX_COUNT=0 FI_OFI_RXM_SAR_LIMIT=16384"
#define NETPIPE_ARGUMENTS "-i -l 32768 -u 65536 -n 100 -o /dev/null"

static const char open_mpi[] =
    "mpirun.openmpi --allow-run-as-root --oversubscribe --bind-to none -n 2 --mca oob_tcp_if_include lo "
    "--mca mpi_yield_when_idle 1 --mca pml cm --mca mtl ofi --mca btl self "
    "--mca mtl_ofi_provider_include 'verbs;ofi_rxm'";

static const char mpich[] =
    "\"$LIBFABRIC2/bin/mpiexec.hydra\" -launcher fork -iface lo -hosts 127.0.0.1 -n 2 -genv FI_PROVIDER "
    "verbs "
    "-genv MPIR_CVAR_CH4_NETMOD ofi -genv MPIR_CVAR_NOLOCAL 1 -genv MPIR_CVAR_CH4_OFI_EAGER_THRESHOLD 16384 "
    "-genv MPIR_CVAR_CH4_OFI_RNDV_PROTOCOL read";

struct job {
    struct run run;
    long registrations; /* of both ranks */
};

/* Debian's programs ask for MPICH under another name than conda-forge gives it. */
static const char *launcher(void)
{
    if (place == RDMA) {
        need("mpirun.openmpi");
        return open_mpi;
    }
    need(text_of("%s/bin/mpiexec.hydra", getenv("LIBFABRIC2")));
    const char *library = text_of("%s/lib/libmpi.so.12", getenv("LIBFABRIC2"));
    EXPECT(!access("libmpich.so.12", F_OK) || !symlink(library, "libmpich.so.12"));
    return text_of("LD_LIBRARY_PATH=\"$LD_LIBRARY_PATH:$SCRATCH\" %s", mpich);
}

static struct job launch(bool with_fimrc, const char *settings, const char *program, const char *arguments)
{
    need(program);
    unlink("verbs-registrations");
    struct job job = {passes(run_plain("%s env %s LD_PRELOAD=\"%s$PLUGINS/count_verbs.so\" %s %s", launcher(),
                                       settings, with_fimrc ? "$LIBFIMRC:" : "", program, arguments))};
    char *counts = read_file("verbs-registrations");

    EXPECT_MSG(counts, "no registration was counted");
    for (int rank = 0; rank < 2; rank++) {
        long count = strtol(counts, &counts, 10);
        EXPECT_THAT(count, >, 0);
        job.registrations += count;
    }
    return job;
}

static long netpipe(bool with_fimrc)
{
    struct job job =
        launch(with_fimrc, NETPIPE_SETTINGS, place == RDMA ? "NPopenmpi" : "NPmpich2", NETPIPE_ARGUMENTS);
    const char *output = text_of("%s%s", job.run.out, job.run.err);

    EXPECT_CONTAINS(output, "Integrity check passed");
    EXPECT_MSG(!strstr(output, "failed"), "%s", output);
    return job.registrations;
}

TEST(netpipe_keeps_its_data_intact_with_a_tenth_of_the_registrations, ANY_RDMA)
{
    long without = netpipe(false), with = netpipe(true);

    note("%ld real registrations without fimrc, %ld with", without, with);
    EXPECT_THAT(without, >, 1000);
    EXPECT_THAT(with * 10, <=, without);
}

static long count_of(const struct job *job, const char *pattern)
{
    const char *line = strstr(job->run.out, text_of("%s ", pattern));

    EXPECT_MSG(line, "no %s in:\n%s", pattern, job->run.out);
    return strtol(line + strlen(pattern), NULL, 10);
}

static const char *patterns_program(void)
{
    return place == RDMA ? "patterns-openmpi" : "patterns-mpich";
}

TEST(with_every_setting_left_alone_fimrc_does_as_well_as_libfabrics_own_cache, ANY_RDMA | SLOW)
{
    static const char *const patterns[] = {"one_buffer",   "varying_length", "strided",
                                           "fixed_malloc", "varying_malloc", "huge_malloc"};
    struct job without = launch(false, "", patterns_program(), ""),
               with = launch(true, "", patterns_program(), "");

    for (size_t i = 0; i < sizeof patterns / sizeof *patterns; i++)
        note("%s: %ld without fimrc, %ld with", patterns[i], count_of(&without, patterns[i]),
             count_of(&with, patterns[i]));
    for (size_t i = 0; i < sizeof patterns / sizeof *patterns; i++)
        EXPECT_THAT(count_of(&with, patterns[i]), <=, count_of(&without, patterns[i]) + 8);
    EXPECT_THAT(count_of(&with, "huge_malloc") * 10, <=, count_of(&without, "huge_malloc"));
}

static long fixed_malloc_without_own_cache(const char *more_arguments)
{
    struct job job = launch(true, "FI_MR_CACHE_MAX_COUNT=0", patterns_program(),
                            text_of("fixed_malloc %s", more_arguments));

    return count_of(&job, "fixed_malloc");
}

/* Each of the 100 messages needs a registration on both sides, and the sender's has a remote right. */
TEST(a_block_under_a_key_of_rxms_own_is_parked_until_there_is_trouble, RDMA | SLOW)
{
    const long calm = fixed_malloc_without_own_cache(""), troubled = fixed_malloc_without_own_cache("cancel");

    note("%ld real registrations, and %ld after a cancel", calm, troubled);
    EXPECT_THAT(calm, <=, 24);
    EXPECT_THAT(troubled, >=, 100);
}

static long one_buffer(const char *settings, const char *between)
{
    struct job job = launch(true, settings, patterns_program(), text_of("one_buffer %s", between));

    return count_of(&job, "one_buffer");
}

/* Each rank registers its buffer once, as it does with no probe. */
TEST(a_probe_before_each_message_costs_no_registration, ANY_RDMA)
{
    EXPECT_THAT(one_buffer("FI_MR_CACHE_MAX_COUNT=0 FIMRC_REVOKE_AFTER=never", "probing"), <=, 2);
}

TEST(in_place_of_libfabrics_cache_a_cancel_before_each_message_costs_no_registration, RDMA | SLOW)
{
    EXPECT_THAT(one_buffer("", "cancelling"), <=, 2);
}

TEST(the_merged_report_agrees_with_the_count_at_libibverbs, ANY_RDMA | SLOW)
{
    struct job job = launch(true, "FIMRC_STATS=rank-%r.json", place == RDMA ? "NPopenmpi" : "NPmpich2",
                            "-i -l 262144 -u 524288 -n 10 -o /dev/null");
    json_t *merged =
        json_loads(passes(run_plain("fimrc report --json rank-0.json rank-1.json")).out, 0, NULL);
    long long misses = counter(merged, "totals.misses"), bypasses = counter(merged, "totals.bypasses");

    note("%lld misses and %lld bypasses; %ld real registrations", misses, bypasses, job.registrations);
    EXPECT_THAT(counter(merged, "totals.hits"), >, 0);
    EXPECT_THAT(misses + bypasses, ==, job.registrations);
}

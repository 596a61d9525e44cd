/*
 * Two ranks of packaged MPIs on the stand-in EFA device: Open MPI on each release, and MPICH on the oldest
 * and the newest. Neither can use efa-direct, which has no tagged messages.
 */
#include "tests/harness/harness.h"

#include <stdlib.h>

static const char open_mpi[] =
    "mpirun.openmpi --allow-run-as-root --oversubscribe --bind-to none -n 2 --mca oob_tcp_if_include lo "
    "--mca mpi_yield_when_idle 1 --mca pml cm --mca mtl ofi --mca btl self --mca osc pt2pt "
    "--mca mtl_ofi_provider_include efa";

static const char mpich[] =
    "\"$LIBFABRIC2/bin/mpiexec.hydra\" -launcher fork -iface lo -hosts 127.0.0.1 -n 2 "
    "-genv MPIR_CVAR_CH4_NETMOD ofi -genv MPIR_CVAR_NOLOCAL 1";

/*
 * MPICH would load the libfabric that lies beside it, so in the system's place that one is loaded first. It
 * must then be told not to ask for a newer interface, or it crashes in MPI_Init.
 */
static struct run try_launch(const char *launcher, const char *program, bool with_fimrc, const char *ways)
{
    const bool redirected = launcher == mpich && place == EFA;
    const char *libraries = redirected ? ":libfabric.so.1:$LIBFABRIC2/lib/libmpi.so.12" : "";
    const char *version =
        redirected ? "MPIR_CVAR_CH4_OFI_MAJOR_VERSION=1 MPIR_CVAR_CH4_OFI_MINOR_VERSION=17" : "";

    need(program);
    return run_plain("FI_PROVIDER=efa %s env %s LD_PRELOAD=\"%s$EFA_DEVICE%s\" %s %s", launcher, version,
                     with_fimrc ? "$LIBFIMRC:" : "", libraries, program, ways);
}

static struct run launch(const char *launcher, const char *program, bool with_fimrc, const char *ways)
{
    return passes(try_launch(launcher, program, with_fimrc, ways));
}

static long count_of(struct run run, const char *way)
{
    const char *line = strstr(run.out, text_of("%s ", way));

    EXPECT_MSG(line, "no %s in:\n%s", way, run.out);
    return strtol(line + strlen(way), NULL, 10);
}

static void expect_at_most_6_more(const char *launcher, const char *program, const char *ways)
{
    const struct run without = launch(launcher, program, false, ways),
                     with = launch(launcher, program, true, ways);

    for (char *rest = text_of("%s", ways), *way; (way = strsep(&rest, " "));) {
        note("%s: %ld real registrations without fimrc, %ld with", way, count_of(without, way),
             count_of(with, way));
        EXPECT_THAT(count_of(without, way), >, 0);
        EXPECT_THAT(count_of(with, way), <=, count_of(without, way) + 6);
    }
}

TEST(open_mpi_makes_at_most_6_more_real_registrations, EVERY_EFA)
{
    expect_at_most_6_more(open_mpi, "messages-openmpi", "two varying malloc");
}

TEST(mpich_makes_at_most_6_more_real_registrations, ANY_EFA | SLOW)
{
    expect_at_most_6_more(mpich, "messages-mpich", "two varying malloc");
}

static const struct {
    const char *name, *launcher, *program;
} mpis[] = {{"open mpi", open_mpi, "messages-openmpi"}, {"mpich", mpich, "messages-mpich"}};

TEST_EACH(every_way_of_replacing_pages_carries_the_new_bytes, ANY_EFA, mpis)
{
    const struct run without = try_launch(mpis[row].launcher, mpis[row].program, false, "mremap");

    EXPECT_THAT(without.status, !=, 0);
    EXPECT_CONTAINS(without.err, "is wrong");
    launch(mpis[row].launcher, mpis[row].program, true, "munmap map-fixed dontneed syscall mremap bare");
}

/* These counts include the provider's own pools. */
TEST_EACH(two_buffers_or_a_huge_malloc_for_each_message_take_few_registrations, ANY_EFA | SLOW, mpis)
{
    const char *launcher = mpis[row].launcher, *program = mpis[row].program;
    const long two = launch(launcher, program, true, "two").pins;
    const long huge = launch(launcher, program, true, "huge").pins;
    const long huge_without = launch(launcher, program, false, "huge").pins;

    note("%ld real registrations with two buffers; with 40 MiB mallocs %ld, and %ld without fimrc", two, huge,
         huge_without);
    EXPECT_THAT(two, <=, 14);
    EXPECT_THAT(huge, <=, 24);
    EXPECT_THAT(huge_without, >=, 200);
}

/*
 * Two ranks of packaged MPIs on the stand-in EFA device: Open MPI on each release, and MPICH on the newest.
 * Neither can use efa-direct, which has no tagged messages.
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

static struct run launch(const char *launcher, const char *program, bool with_fimrc, const char *ways)
{
    need(program);
    return passes(run_plain("FI_PROVIDER=efa %s env LD_PRELOAD=\"%s$EFA_DEVICE\" %s %s", launcher,
                            with_fimrc ? "$LIBFIMRC:" : "", program, ways));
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

TEST(mpich_makes_at_most_6_more_real_registrations, EFA_2)
{
    expect_at_most_6_more(mpich, "messages-mpich", "two varying malloc");
}

/* These are the ways that Open MPI's own memory hooks see, so each is right without fimrc. */
TEST(open_mpi_sends_the_new_pages, EVERY_EFA)
{
    launch(open_mpi, "messages-openmpi", true, "huge munmap dontneed");
}

/* The stand-in EFA device and the matrix of releases, with no fimrc: the other suites rely on both. */
#include "tests/harness/harness.h"

#include <stdlib.h>

TEST(each_release_is_the_one_loaded, HOST_BETWEEN)
{
    const char *release = strsep(&(char *){passes(run_plain("libfabric_version")).out}, "\n");

    EXPECT_CONTAINS(getenv("LD_LIBRARY_PATH"), text_of("/libfabric-%s/", release));
}

TEST(data_arrives_and_every_registration_is_counted, EVERY_EFA | EVERY_DIRECT)
{
    struct run run = passes(run_plain("exchange read munmap local small"));

    EXPECT_THAT(run.pins, >=, 200);
    EXPECT_THAT(run.pins, <=, 212);
}

TEST(a_region_that_outlives_its_pages_carries_old_bytes, ANY_EFA)
{
    struct run run = run_plain("exchange read bare local keep small");

    EXPECT_THAT(run.status, ==, 1);
    EXPECT_CONTAINS(run.out, "wrong=9");
}

static const char *const faults[] = {"closed", "beyond", "forbidden"};

TEST_EACH(the_device_refuses_a_bad_key, DIRECT_2, faults)
{
    struct run run = run_plain("exchange read fixed small %s", faults[row]);

    EXPECT_THAT(run.status, ==, 1);
    EXPECT_CONTAINS(run.out, row == 0 ? "failed=98" : "failed=100");
}

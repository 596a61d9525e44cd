/* FIMRC_SHARED_MEMORY. Huge pages are reserved only in the emulated machine. */
#include "tests/harness/harness.h"

#include <unistd.h>

#define CACHED "FIMRC_SHARED_MEMORY=yes FIMRC_IDLE_TIMEOUT=never "

static const char *const kinds[] = {"posix", "sysv", "memfd", "anonymous", "private_file"};
static const char *const huge_kinds[] = {"huge_sysv", "huge_memfd"};

static void is_cached_until_detached(const char *kind)
{
    static const char *const watchers[] = {"try", "no"};

    for (int i = 0; i < 2; i++) {
        struct run run =
            passes(run_preloaded(CACHED "FIMRC_USERFAULTFD=%s shared replace %s", watchers[i], kind));

        EXPECT_COUNTER(run, "totals.hits", ==, 2);
        EXPECT_COUNTER(run, "misses.unmapped", ==, 1);
        EXPECT_COUNTER(run, "totals.invalidations", ==, 2);
    }
}

TEST_EACH(a_mapping_is_cached_until_it_is_detached, HOST, kinds)
{
    is_cached_until_detached(kinds[row]);
}

TEST_EACH(huge_pages_are_cached_until_they_are_detached, RDMA, huge_kinds)
{
    is_cached_until_detached(huge_kinds[row]);
}

TEST(a_file_on_hugetlbfs_is_cached_until_it_is_unmapped, RDMA)
{
    passes(run_shell("mkdir huge && mount -t hugetlbfs none huge"));
    EXPECT_THAT(chdir("huge"), ==, 0);
    is_cached_until_detached("file");
    EXPECT_THAT(chdir(".."), ==, 0);
    passes(run_shell("umount huge"));
}

TEST_EACH(without_the_option_a_mapping_passes_through, HOST, kinds)
{
    struct run run = passes(run_preloaded("shared repeat %s", kinds[row]));

    EXPECT_TEXT(run.out, "10\n");
    EXPECT_COUNTER(run, "bypasses.shared_memory", ==, 10);
}

TEST(a_hit_carries_what_another_process_wrote_and_outlives_its_detach, ANY_HOST)
{
    passes(run_preloaded(CACHED "shared written_by_another_process posix"));
    passes(run_preloaded(CACHED "shared written_by_another_process sysv"));
}

TEST(truncation_is_safe_by_default_and_breaks_the_options_terms, HOST)
{
    EXPECT_TEXT(passes(run_preloaded("shared truncate memfd")).out, "new bytes\n");
    EXPECT_TEXT(passes(run_preloaded(CACHED "shared truncate memfd")).out, "old bytes\n");
}

/* Page frames need CAP_SYS_ADMIN, which the emulated machine is sure to give. */
TEST(fimrc_verify_catches_a_truncation, RDMA)
{
    struct run run = passes(run_preloaded(CACHED "FIMRC_VERIFY=yes shared truncate memfd"));

    EXPECT_TEXT(run.out, "new bytes\n");
    EXPECT_COUNTER(run, "totals.invalidations", ==, 1);
}

TEST(a_mapping_made_read_only_is_refused_as_the_provider_would, HOST)
{
    EXPECT_COUNTER(passes(run_preloaded(CACHED "shared read_only memfd")), "bypasses.failed", ==, 1);
}

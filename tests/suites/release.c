/* Memory that is given back is never served again and never stays pinned. The hooks alone must manage it. */
#include "tests/harness/harness.h"

static const char *const ways[] = {
    "free 6000",           "free 1M", "realloc_smaller 1M", "realloc_larger 6000", "realloc_larger 256K",
    "realloc_in_place 1M", "munmap",  "mremap_from",        "mremap_onto",         "madvise",
};

TEST_EACH(the_next_transfer_carries_new_bytes_and_the_old_pages_are_unpinned_after, ANY_HOST, ways)
{
    passes(run_preloaded("FIMRC_IDLE_TIMEOUT=never FIMRC_USERFAULTFD=no release %s", ways[row]));
    EXPECT_COUNTER(passes(run_preloaded("release %s", ways[row])), "totals.invalidations", >, 0);
}

TEST(freeing_a_block_leaves_its_neighbours_on_the_same_page_cached, HOST)
{
    passes(run_preloaded("release neighbours 1500"));
}

/* Rows of the provider table that come from libfabric's source, and that no transfer would show. */
#include "tests/suites/checks.h"

#define TWO_USES "use:0+4K:s:regattr use:0+4K:s:regattr"

TEST(the_no_cache_flag_goes_to_verbs_but_not_with_fi_hmem, HOST)
{
    const char *steps = "FI_PIN_NAME=verbs steps verbs";

    EXPECT_COUNTER(passes(run_preloaded("%s domain:hmem " TWO_USES " flags=0", steps)), "bypasses.domain", ==,
                   2);
    EXPECT_COUNTER(passes(run_preloaded(OWN_CACHE_OFF "%s domain:hmem " TWO_USES " flags=0", steps)),
                   "totals.hits", ==, 1);
}

/* To libfabric a size of 0 means the default size. */
TEST(a_size_of_zero_leaves_the_cache_of_verbs_on, HOST)
{
    const struct run run =
        passes(run_preloaded("FI_MR_CACHE_MAX_SIZE=0 FI_PIN_NAME=verbs steps verbs domain:hmem " TWO_USES));

    EXPECT_COUNTER(run, "bypasses.domain", ==, 2);
}

TEST(on_efa_iface_counts_even_without_fi_hmem, HOST)
{
    const struct run run = passes(run_preloaded("FI_PIN_NAME=efa steps efa use:0+4K:r:regattr:iface=3"));

    EXPECT_COUNTER(run, "bypasses.device_memory", ==, 1);
}

TEST(net_passes_through, HOST)
{
    EXPECT_COUNTER(passes(run_preloaded("FI_PIN_NAME=net steps net " TWO_USES)), "bypasses.domain", ==, 2);
}

TEST(verbs_keeps_its_own_cache_under_another_hook, RDMA)
{
    EXPECT_COUNTER(passes(run_preloaded("FI_HOOK=noop steps verbs " TWO_USES)), "bypasses.domain", ==, 2);
}

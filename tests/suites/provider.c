/* The ground that the other suites stand on: the pin provider, libfabric 2.x and the emulated machine. */
#include "tests/harness/harness.h"

static const char *const behaviours[] = {
    "shows_replaced_pages_as_old_bytes",  "holds_a_peer_to_range_rights_and_lifetime",
    "counts_and_refuses_on_demand",       "holds_more_regions_than_one_ring",
    "serves_threads_and_forked_children",
};

TEST_EACH(the_pin_provider, ANY_HOST, behaviours)
{
    passes(run_plain("provider %s", behaviours[row]));
}

TEST(libfabric_2_is_the_one_loaded, HOST_2)
{
    passes(run_plain("FI_PIN_PAGES=no provider opens pin 2"));
}

TEST(the_emulated_machine_has_verbs, ANY_RDMA)
{
    passes(run_shell("provider opens verbs %d || exit 1", place == RDMA_2 ? 2 : 1));
}

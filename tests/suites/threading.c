/* Closes that would be unsafe from another thread, at the threading levels where a provider takes no lock. */
#include "tests/harness/harness.h"

static const char *const levels[] = {"domain", "completion"};

TEST_EACH(tcp_writes_to_open_regions_while_others_are_unmapped, EVERY_HOST, levels)
{
    passes(run_preloaded("tcp_writes run own-keys,%s 100", levels[row]));
}

TEST(the_doctor_shows_another_kind_of_tcp_domain_only_where_it_differs, EVERY_HOST)
{
    const char *out = passes(run_plain("FI_PROVIDER=tcp fimrc doctor")).out;
    const bool is_multiplexed = libfabric_release() >= RELEASE(2, 0);

    EXPECT_CONTAINS(out, " tcp: cached");
    EXPECT(!strstr(out, " tcp with"));
    EXPECT_THAT(strstr(out, " tcp under FI_THREAD_COMPLETION: passed through") != NULL, ==, is_multiplexed);
}

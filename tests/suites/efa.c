/*
 * libfabric's own EFA provider on the stand-in device, release by release. Real registrations are counted
 * there.
 */
#include "tests/suites/checks.h"

#include <stdlib.h>

/*
 * Two sides that each register 100 times make about 204 real registrations, of which 4 are the provider's
 * pools.
 */
enum { FEW = 12 };

static void expect_few_registrations(const char *arguments)
{
    EXPECT_THAT(passes(run_preloaded("exchange %s", arguments)).pins, <=, FEW);
}

static const char *const repeats[] = {
    "send fixed local",         "read fixed local",         "write fixed local",
    "send fixed local no-keys", "read fixed local no-keys", "write fixed local no-keys",
    "send two local no-keys",
};

TEST_EACH(a_repeated_buffer_is_registered_once, EVERY_EFA | EVERY_DIRECT, repeats)
{
    expect_few_registrations(text_of("%s small", repeats[row]));
}

static const char *const with_atomics[] = {"send fixed local atomic", "send two local atomic domain"};

TEST_EACH(a_repeated_local_buffer_is_registered_once_with_atomics, EVERY_EFA, with_atomics)
{
    expect_few_registrations(with_atomics[row]);
}

TEST(with_atomics_a_dead_region_is_closed_within_the_programs_next_close, EVERY_EFA)
{
    passes(run_preloaded(PATIENT "efa_closes within_the_next_close"));
}

TEST(the_reaper_closes_until_an_endpoint_adds_atomics, EFA_2)
{
    passes(run_preloaded(PATIENT "efa_closes by_the_reaper"));
    passes(run_preloaded(PATIENT "efa_closes once_an_endpoint_adds_atomics"));
}

TEST(a_registration_lets_the_reapers_close_end, EVERY_EFA)
{
    passes(run_preloaded(PATIENT "efa_closes during_a_registration"));
}

TEST(a_registration_lets_a_close_by_another_threads_miss_end, EVERY_EFA)
{
    passes(run_preloaded(PATIENT "FIMRC_MAX_BYTES=1M efa_closes by_a_miss_on_another_thread"));
}

TEST(a_slow_registration_does_not_keep_the_reaper_out, EVERY_EFA)
{
    passes(run_preloaded(PATIENT "efa_closes during_a_slow_pin"));
}

/* From 1.20 to 2.1 that bit has a second meaning on EFA. */
TEST(the_private_no_cache_flag_never_reaches_efa, EVERY_EFA)
{
    const struct run run =
        passes(run_preloaded("LD_PRELOAD=$LIBFIMRC:$PLUGINS/flag_spy.so differential run efa no-local"));

    EXPECT_THAT(strtol(run.err, NULL, 10), >, 100);
    EXPECT_CONTAINS(run.err, " registrations, 0 with the no-cache flag");
}

/* Peers on one host use shm by default, whose inner domain knows a region by the device's key. */
static const char *const surroundings[] = {"FI_EFA_ENABLE_SHM_TRANSFER=1", "EFA_STANDIN_RDMA=read",
                                           "EFA_STANDIN_RDMA=none"};

TEST_EACH(buffers_are_reused_and_replaced_under, EVERY_EFA, surroundings)
{
    EXPECT_THAT(passes(run_preloaded("%s exchange send two local", surroundings[row])).pins, <=, FEW);
    passes(run_preloaded("%s exchange read map-fixed local small", surroundings[row]));
}

static const char *const local_domains[] = {"local", "local no-keys", "local atomic"};

/* The stale suite has many more ways, but sends single packets. Here the peer reads the buffer. */
TEST_EACH(a_large_message_comes_from_the_new_pages, EVERY_EFA, local_domains)
{
    passes(run_preloaded("exchange send bare %s", local_domains[row]));
    passes(run_preloaded("exchange read malloc small %s", local_domains[row]));
}

static const char *const without_local[] = {"send two", "send two implicit", "read malloc small",
                                            "register fixed null"};

/* Up to 2.1 such a domain has EFA's own cache beneath it.
 */
TEST_EACH(without_fi_mr_local_there_are_no_more_registrations_than_without_fimrc, EVERY_EFA, without_local)
{
    const long without = passes(run_plain("exchange %s", without_local[row])).pins;

    EXPECT_THAT(passes(run_preloaded("exchange %s", without_local[row])).pins, <=, without + 6);
}

/* libfabric then opens a userfaultfd of its own, and fimrc has to give way. */
TEST(a_program_that_chose_libfabrics_userfaultfd_monitor_stays_right, EVERY_EFA)
{
    const char *command = "FI_MR_CACHE_MONITOR=userfaultfd exchange read bare small";

    passes(run_plain("%s", command));
    passes(run_preloaded("%s", command));
}

static bool reports_own_cache(const char *settings, const char *hints)
{
    const struct run run =
        passes(run_preloaded("%s exchange register fixed threads small %s", settings, hints));
    const json_t *domain = json_array_get(json_object_get(run.report, "domains"), 0);
    const json_t *own_cache = json_object_get(domain, "own_cache");

    EXPECT(json_is_boolean(own_cache));
    return json_is_true(own_cache);
}

static const struct {
    const char *name, *settings, *hints;
} own_caches[] = {
    {"by default", "", ""},
    {"with FI_MR_LOCAL", "", "local"},
    {"under a variable that EFA ignores", "FI_MR_CACHE_MAX_COUNT=0", ""},
    {"under the switch of EFA", "FI_EFA_MR_CACHE_ENABLE=0", ""},
};

TEST_EACH(the_report_says_whether_efa_caches_as_the_device_sees_it, EVERY_EFA, own_caches)
{
    const char *settings = own_caches[row].settings, *hints = own_caches[row].hints;
    const long pins = passes(run_plain("%s exchange register fixed threads small %s", settings, hints)).pins;

    EXPECT_THAT(reports_own_cache(settings, hints), ==, pins <= FEW);
}

TEST(the_doctor_reports_on_each_kind_of_domain, EVERY_EFA)
{
    const char *out = passes(run_plain("FI_PROVIDER=efa fimrc doctor")).out;
    const int release = libfabric_release();

    EXPECT_CONTAINS(out, " efa: cached");
    EXPECT_CONTAINS(out, " efa with FI_ATOMIC: cached");
    EXPECT_CONTAINS(out, " efa under FI_THREAD_COMPLETION: cached");
    if (release < RELEASE(2, 2))
        EXPECT_CONTAINS(out, " efa without FI_MR_LOCAL: guarded");
    else
        EXPECT_CONTAINS(out, " efa without FI_MR_LOCAL: cached");
    EXPECT_THAT(strstr(out, " efa-direct: cached") != NULL, ==, release >= RELEASE(2, 1));
}

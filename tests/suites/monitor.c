/* fimrc as the memory monitor of EFA's own cache, on the stand-in device. */
#include "tests/suites/checks.h"

#include <stdlib.h>

static const json_t *first_domain(struct run run)
{
    return json_array_get(json_object_get(run.report, "domains"), 0);
}

static void expect_guarded(struct run run)
{
    const json_t *domain = first_domain(passes(run));

    EXPECT_MSG(json_is_true(json_object_get(domain, "guarded")), "%s", json_dumps(domain, 0));
    EXPECT_COUNTER(run, "totals.subscriptions", >, 0);
}

static void expect_left_alone(struct run run, const char *why)
{
    const json_t *domain = first_domain(passes(run));

    EXPECT(json_is_false(json_object_get(domain, "guarded")));
    EXPECT_CONTAINS(json_string_value(json_object_get(domain, "why_not_guarded")), why);
    EXPECT_COUNTER(run, "totals.subscriptions", ==, 0);
    EXPECT_COUNTER(run, "totals.refused_subscriptions", ==, 0);
}

static void expect_stale(struct run run)
{
    EXPECT_THAT(run.status, ==, 1);
    EXPECT_CONTAINS(run.err, "old bytes");
}

static const char *const stale_cases[] = {"replaced", "two_domains", "replaced_beside_own_monitor",
                                          "from_shared_memory"};

TEST_EACH(the_providers_cache_goes_stale_without_fimrc_and_not_with, EVERY_EFA, stale_cases)
{
    expect_stale(run_plain("guarded %s", stale_cases[row]));
    expect_guarded(run_preloaded("guarded %s", stale_cases[row]));
}

TEST(the_report_counts_the_stale_entries_that_were_stopped, ANY_EFA)
{
    const struct run run = passes(run_preloaded("guarded replaced"));

    EXPECT_COUNTER(run, "totals.stale_stopped", >=, 10);
    EXPECT_COUNTER(passes(run_preloaded("guarded from_shared_memory")), "totals.refused_subscriptions", >=,
                   20);
}

TEST(a_new_buffer_is_registered_once, ANY_EFA)
{
    EXPECT_TEXT(passes(run_preloaded("guarded from_a_new_mapping")).out, "1\n");
}

TEST(the_text_report_says_that_the_domain_is_guarded, ANY_EFA)
{
    const struct run run = passes(run_preloaded("FIMRC_STATS=stderr guarded replaced"));

    EXPECT_CONTAINS(run.err, "guarded");
    EXPECT_CONTAINS(run.err, "stale entries stopped");
    EXPECT_MSG(!strstr(run.err, "advice"), "%s", run.err);
}

/* From 2.2 to 2.5 a close from another thread can make EFA's own registrations fail. */
TEST(a_dead_entry_is_unpinned_by_the_reaper_where_the_release_allows, EVERY_EFA)
{
    const int release = libfabric_release();
    const bool allowed = release < RELEASE(2, 2) || release >= RELEASE(2, 6);

    expect_guarded(run_preloaded("guarded %s", allowed ? "unpinned" : "unpinned_by_the_program"));
}

TEST(the_reaper_stays_out_of_the_cache_during_a_miss_in_it, EVERY_EFA)
{
    expect_guarded(run_preloaded("guarded released_during_a_miss"));
}

TEST(unpinning_registers_next_to_nothing_on_idle_domains, EFA | EFA_2)
{
    expect_guarded(run_preloaded("guarded beside_idle_domains"));
}

TEST(a_migration_leaves_the_providers_regions_alone, EFA)
{
    expect_guarded(run_preloaded("guarded migrated"));
}

TEST(a_later_destructor_keeps_the_providers_cache, EFA)
{
    EXPECT_TEXT(passes(run_preloaded("guarded in_a_destructor plain $PLUGINS/destructor.so")).out, "1\n");
}

TEST(with_atomics_no_other_thread_enters_the_provider, EVERY_EFA)
{
    expect_guarded(run_preloaded("guarded unpinned_by_the_program atomic"));
}

static const char *const ordinary_memory[] = {"from_static_data", "from_stacks"};

TEST_EACH(ordinary_memory_stays_cached, ANY_EFA, ordinary_memory)
{
    char *counts = passes(run_preloaded("guarded %s", ordinary_memory[row])).out;

    do
        EXPECT_MSG(strtol(counts, &counts, 10) <= 4, "of 20 messages, too many were registered");
    while (counts[1]);
}

TEST(a_recurring_block_is_parked_and_later_unpinned, ANY_EFA)
{
    const struct run run = passes(run_preloaded("guarded recurring plain 40M none unpins"));

    EXPECT_THAT(atol(passes(run_plain("guarded recurring")).out), >=, 40);
    EXPECT_THAT(atol(run.out), <=, 8);
    EXPECT_COUNTER(run, "totals.unparked", >, 30);
}

TEST(no_block_is_parked_after_trouble, ANY_EFA)
{
    EXPECT_COUNTER(passes(run_preloaded("guarded recurring plain 40M cancel")), "totals.parked", ==, 0);
}

/* From 2.2 the program's own regions do not come from that cache. */
TEST(no_block_is_parked_once_the_program_has_had_a_key_from_that_cache, EVERY_EFA)
{
    const struct run run = passes(run_preloaded("guarded recurring plain 40M key"));

    EXPECT_THAT(counter(run.report, "totals.parked") > 0, ==, libfabric_release() >= RELEASE(2, 2));
}

TEST(a_heap_block_that_may_not_be_parked_still_keeps_its_registration, ANY_EFA)
{
    const long without = atol(passes(run_plain("guarded recurring plain 1M cancel")).out);
    const struct run run = passes(run_preloaded("guarded recurring plain 1M cancel unpins"));

    EXPECT_THAT(without, <=, 4);
    EXPECT_THAT(atol(run.out), <=, without + 4);
    EXPECT_COUNTER(run, "totals.parked", ==, 0);
}

TEST(a_region_that_outlived_its_block_goes_with_a_smaller_one_that_used_it, EFA)
{
    expect_guarded(run_preloaded("guarded smaller_block_in_its_place"));
}

static const char *const habits[] = {"write_protects_between_messages", "grows_a_block_slowly",
                                     "allocates_from_the_heap"};

TEST_EACH(guarding_adds_few_registrations_to_a_program_that, ANY_EFA, habits)
{
    const long without = atol(passes(run_plain("guarded %s", habits[row])).out);
    const struct run run = passes(run_preloaded("guarded %s", habits[row]));

    EXPECT_THAT(atol(run.out), <=, without + 4);
    EXPECT_COUNTER(run, "totals.parked", ==, 0); /* That would scatter the later blocks over the heap. */
}

TEST(nothing_is_cached_once_userfaultfd_is_lost, ANY_EFA)
{
    EXPECT_COUNTER(passes(run_preloaded("guarded userfaultfd_lost")), "totals.refused_subscriptions", >=, 60);
}

static const char *const with_own_monitor[] = {"own_monitor", "own_monitor_too_late"};

TEST_EACH(a_programs_own_monitor_works_as_it_does_without_fimrc, ANY_EFA, with_own_monitor)
{
    const char *command = text_of("guarded %s", with_own_monitor[row]);

    passes(run_plain("%s", command));
    expect_guarded(run_preloaded("%s", command));
    expect_left_alone(run_preloaded("FIMRC_PROVIDERS=^efa %s", command), "FIMRC_PROVIDERS");
}

static const char *const taking_over[] = {
    "FI_MR_CACHE_MONITOR=userfaultfd",
    "FI_MR_CACHE_MONITOR=memhooks",
    "FIMRC_PROVIDERS=^tcp",
    "FIMRC_PROVIDERS=^efa FIMRC_MONITOR=yes",
    "FIMRC_VERIFY=yes",
};

TEST_EACH(the_monitor_is_ours_under, ANY_EFA, taking_over)
{
    const struct run run = run_preloaded("%s guarded replaced_beside_own_monitor", taking_over[row]);

    expect_guarded(run);
    expect_layer(run, "userfaultfd", true, "");
}

TEST(the_user_may_insist_without_userfaultfd, ANY_EFA)
{
    expect_guarded(run_preloaded("FIMRC_USERFAULTFD=no FIMRC_MONITOR=yes guarded unpinned"));
}

static const struct {
    const char *name, *prefix, *why;
} standing_aside[] = {
    {"told to", "FIMRC_MONITOR=no", "FIMRC_MONITOR=no"},
    {"observing", "FIMRC_MODE=observe FIMRC_MONITOR=yes", "observe"},
    {"a provider is left out", "FIMRC_PROVIDERS=^verbs", "FIMRC_PROVIDERS"},
    {"userfaultfd is off", "FIMRC_USERFAULTFD=no", "without userfaultfd"},
    {"userfaultfd is blocked", "safety without userfaultfd", "without userfaultfd"},
};

/* libfabric's own monitor is then at work, and misses what it misses without fimrc. */
TEST_EACH(fimrc_stands_aside_when, ANY_EFA, standing_aside)
{
    const char *prefix = standing_aside[row].prefix;

    expect_left_alone(run_preloaded("%s guarded from_static_data", prefix), standing_aside[row].why);
    expect_stale(run_preloaded("%s guarded replaced", prefix));
}

TEST(nothing_is_imported_when_fimrc_is_off, ANY_EFA)
{
    expect_stale(run_preloaded("FIMRC_MODE=off FIMRC_MONITOR=yes guarded replaced_beside_own_monitor"));
}

/* EFA opens no domain without a monitor, and an import would give it one. */
TEST(a_disabled_monitor_stays_disabled, ANY_EFA)
{
    const char *command = "FI_MR_CACHE_MONITOR=disabled FIMRC_MONITOR=yes guarded from_static_data";

    EXPECT_CONTAINS(run_plain("%s", command).err, "fi_domain");
    EXPECT_CONTAINS(run_preloaded("%s", command).err, "fi_domain");
}

/* The device is an empty file, in a /dev that only this run sees. */
static struct run run_with_device(const char *device)
{
    if (run_plain("unshare --mount mount -t tmpfs none /dev").status != 0)
        skip("this user may not make a mount namespace");
    return run_preloaded(
        "FI_MR_CACHE_MONITOR= unshare --mount sh -c 'mount -t tmpfs none /dev && mkdir /dev/shm && "
        ": >/dev/%s && exec guarded from_static_data'",
        device);
}

static const struct {
    const char *device, *why;
} devices[] = {{"kdreg2", "kdreg2"}, {"hfi1_0", "opx"}};

TEST_EACH(fimrc_stands_aside_on_a_host_with, ANY_EFA, devices)
{
    expect_left_alone(run_with_device(devices[row].device), devices[row].why);
}

TEST(a_host_with_cxi_is_guarded_only_before_libfabric_2_6, ANY_EFA)
{
    if (libfabric_release() >= RELEASE(2, 6))
        expect_left_alone(run_with_device("cxi0"), "cxi");
    else
        expect_guarded(run_with_device("cxi0"));
}

/* No packaged libfabric has kdreg2, so a copy gets the device's name in place of a word of its help. */
TEST(fimrc_stands_aside_for_a_build_that_has_kdreg2, EFA_2)
{
    passes(run_shell("sed 's|loadable Li|/dev/kdreg2|' \"$LIBFABRIC2/lib/libfabric.so.1\" >libfabric.so.1"));
    expect_left_alone(
        run_preloaded(
            "sh -c 'LD_LIBRARY_PATH=.:$LD_LIBRARY_PATH:$LIBFABRIC2/lib exec guarded from_static_data'"),
        "kdreg2");
}

/* EFA then opens no domain, and verbs would run with no cache. */
TEST(a_named_userfaultfd_that_libfabric_may_not_have_gives_no_monitor, EFA)
{
    const char *command =
        "FI_MR_CACHE_MONITOR=userfaultfd safety without privileged_userfaultfd guarded from_static_data";

    EXPECT_CONTAINS(run_plain("%s", command).err, "fi_domain");
    EXPECT_CONTAINS(run_preloaded("%s", command).err, "fi_domain");
}

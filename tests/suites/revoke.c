/* A close that gives up on a transfer is real. tests/programs/revoke.c explains the steps. */
#include "tests/suites/checks.h"

/* EFA on libfabric 1.17 aborts at a write with a bad key. */
#define PLACES (ANY_HOST | EFA_2)
/* So that a long hold never stands in for the trigger under test. */
#define NO_LONG_HOLD "FIMRC_REVOKE_AFTER=never "

struct way {
    const char *name, *steps;
    const char *counter; /* The cause that the report must give. */
    const char *settings;
};

static const char *provider_here(void)
{
    if (place & ANY_RDMA)
        return "verbs;ofi_rxm";
    if (place & ON_EFA)
        return "efa";
    return libfabric_release() >= RELEASE(1, 18) ? "tcp" : "tcp;ofi_rxm";
}

static struct run give_up(const char *settings, const char *provider, const char *operation,
                          const char *steps)
{
    return passes(run_preloaded(PATIENT "%s revoke '%s' %s %s", settings, provider, operation, steps));
}

static void expect_refused(const char *provider, const char *operation, const struct way *way,
                           const char *settings)
{
    const char *all_settings = text_of("%s %s", way->settings ? way->settings : NO_LONG_HOLD, settings);
    const struct run run = give_up(all_settings, provider, operation, way->steps);

    EXPECT_TEXT(run.out, "refused\n");
    EXPECT_COUNTER(run, way->counter, >=, 1);
    EXPECT_COUNTER(run, "totals.hits", >=, way->settings ? 40 : 50);
}

static void expect_both_refused(const struct way *way, const char *settings)
{
    expect_refused(provider_here(), "read", way, settings);
    expect_refused(provider_here(), "write", way, settings);
}

static const struct way ways[] = {
    {"a cancel", "cancel reap close retry", "totals.revoked_by_cancel"},
    {"a close and then a cancel", "close cancel retry", "totals.revoked_by_cancel"},
    {"a failed operation", "fail close retry", "totals.revoked_by_error"},
    {"an endpoints close", "endpoint close retry", "totals.revoked_by_endpoint_close"},
    {"a long hold", "sleep=2000 close retry", "totals.revoked_by_long_hold", ""},
};

TEST_EACH(a_late_access_is_refused_after, PLACES | HOST_BETWEEN | EFA_BETWEEN, ways)
{
    expect_both_refused(&ways[row], "");
}

/* libfabric's own cache is on here, as it is by default, and without fimrc it lets each of these land. */
TEST_EACH(a_late_access_through_rxm_is_refused_after, ANY_RDMA, ways)
{
    struct way way = ways[row];

    /* An emulated registration may be slow enough to earn a longer hold. */
    if (way.settings)
        way.steps = "sleep=6000 close retry";
    expect_refused(provider_here(), place == RDMA ? "read" : "write", &way, "");
}

static const struct way other_orders[] = {
    {"cancel retry close", "cancel retry close", "totals.revoked_by_cancel"},
    {"retry cancel close", "retry cancel close", "totals.revoked_by_cancel"},
    {"retry close cancel", "retry close cancel", "totals.revoked_by_cancel"},
    {"close and cancel on another thread", "close cancel-apart retry", "totals.revoked_by_cancel"},
    {"close and then an error", "close fail retry", "totals.revoked_by_error"},
    {"close and then an endpoints close", "close endpoint retry", "totals.revoked_by_endpoint_close"},
    {"a counters errors", "counter close retry", "totals.revoked_by_error"},
};

TEST_EACH(a_late_access_is_also_refused_after, PLACES, other_orders)
{
    expect_both_refused(&other_orders[row], "");
}

static const struct way retrying_early[] = {
    {"cancel retry close", "cancel retry close", "totals.revoked_by_cancel"},
    {"retry cancel close", "retry cancel close", "totals.revoked_by_cancel"},
    {"retry close cancel", "retry close cancel", "totals.revoked_by_cancel"},
};

TEST_EACH(a_second_holder_under_rxm_keeps_no_key_alive, RDMA_2, retrying_early)
{
    expect_refused(provider_here(), "write", &retrying_early[row], OWN_CACHE_OFF);
}

TEST(a_cancel_on_a_scalable_endpoints_context_revokes, ANY_HOST)
{
    const struct way way = {"", "close cancel-context", "totals.revoked_by_cancel"};

    expect_refused("sockets", "write", &way, "");
}

TEST(a_cancel_on_a_shared_context_revokes, HOST)
{
    const struct way way = {"", "close cancel-shared", "totals.revoked_by_cancel"};

    expect_refused("sockets", "write", &way, "");
}

TEST(a_counters_errors_revoke_although_the_provider_read_them_first, HOST)
{
    const struct way way = {"", "close polled-counter", "totals.revoked_by_error"};

    expect_refused(provider_here(), "write", &way, "");
}

TEST(an_event_queues_error_revokes, ANY_HOST)
{
    const struct way way = {"", "close refusal", "totals.revoked_by_error"};

    expect_refused(provider_here(), "write", &way, "");
}

/* Binding a counter makes efa-direct replace the table of the completion queue. */
TEST(an_error_revokes_on_efa_direct_with_a_counter, DIRECT_2)
{
    const struct way way = {"", "with-counter close fail", "totals.revoked_by_error"};

    expect_refused("efa", "read", &way, "");
}

static const struct way routine[] = {
    {"a probe that finds nothing", "probe close probe"},
    {"a cancel on another domain", "close elsewhere"},
};

/*
 * This also shows that the key does outlive an uneventful close, without which the rest would prove nothing.
 */
TEST_EACH(no_key_is_revoked_by, PLACES, routine)
{
    const struct run run = give_up(NO_LONG_HOLD, provider_here(), "write", routine[row].steps);

    EXPECT_TEXT(run.out, "landed\n");
    EXPECT_COUNTER(run, "totals.hits", >=, 50);
}

TEST(a_region_that_is_held_is_never_closed, PLACES)
{
    const struct run run =
        give_up("FIMRC_REVOKE_AFTER=50ms", provider_here(), "write", "cancel reap sleep=300");

    EXPECT_TEXT(run.out, "landed\n");
}

TEST(an_idle_region_is_not_taken_for_a_long_hold, HOST)
{
    const struct run run = give_up("FIMRC_REVOKE_AFTER=400ms", provider_here(), "write", "close sleep=1200");

    EXPECT_TEXT(run.out, "landed\n");
}

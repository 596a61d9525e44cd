/* FIMRC_VERBS on soft-RoCE. The places differ in libibverbs too: Debian's, and the prefix's much newer one.
 */
#include "tests/suites/checks.h"

#define COUNTED "LD_PRELOAD=\"$LIBFIMRC:$PLUGINS/count_verbs.so\" FIMRC_IDLE_TIMEOUT=never "
#define CACHED COUNTED "FIMRC_VERBS=yes "

static const char *const forms[] = {"plain", "iova", "iova2"};

TEST_EACH(a_hundred_requests_make_one_registration_and_free_unpins_it, ANY_RDMA, forms)
{
    struct run run = passes(run_preloaded(CACHED "ibverbs repeat %s", forms[row]));

    EXPECT_TEXT(run.out, "1\n");
    EXPECT_COUNTER(run, "totals.requests", ==, 100);
    EXPECT_COUNTER(run, "totals.hits", ==, 99);
    EXPECT_COUNTER(run, "totals.invalidations", ==, 1);
    EXPECT_CONTAINS(json_dumps(json_object_get(run.report, "domains"), 0), "libibverbs");
}

TEST(without_the_option_nothing_is_cached_or_said, RDMA)
{
    struct run run = passes(run_preloaded(COUNTED "FIMRC_LOG=debug ibverbs repeat"));

    EXPECT_TEXT(run.out, "100\n");
    EXPECT_TEXT(run.err, "");
    EXPECT(run.report == NULL);
}

TEST(observing_changes_no_call_and_counts_the_hits, RDMA)
{
    struct run run = passes(run_preloaded(CACHED "FIMRC_MODE=observe ibverbs repeat"));

    EXPECT_TEXT(run.out, "100\n");
    EXPECT_COUNTER(run, "totals.hits", ==, 99);
}

static const char *const promises[] = {
    "a_region_serves_only_its_own_range_and_access",
    "a_region_serves_only_its_own_iova",
    "a_region_serves_only_its_own_domain_and_one_holder",
    "a_region_with_a_window_is_never_reused",
    "a_region_that_was_re_registered_is_never_reused",
    "idle_regions_close_before_their_domain",
    "idle_regions_close_before_their_device",
    "idle_regions_close_before_their_domain_is_unimported",
    "a_domain_with_a_held_region_stays_busy_and_usable",
    "a_forked_child_leaves_the_parents_regions_alone",
    "threads_share_a_domain",
};

TEST_EACH(when_cached, RDMA, promises)
{
    passes(run_preloaded(CACHED "ibverbs %s", promises[row]));
}

TEST(a_key_outlives_its_deregistration_unless_fimrc_remote_forbids_it, RDMA)
{
    EXPECT_TEXT(passes(run_preloaded(CACHED "ibverbs late_write")).out, "lands\n");
    EXPECT_TEXT(passes(run_preloaded(CACHED "FIMRC_REMOTE=read ibverbs late_write")).out, "is refused\n");
}

TEST(on_demand_paging_and_bad_requests_get_the_devices_own_answers, RDMA)
{
    struct run run = passes(run_preloaded(CACHED "ibverbs odd_requests"));

    EXPECT_TEXT(run.out, passes(run_plain("ibverbs odd_requests")).out);
    EXPECT_COUNTER(run, "totals.requests", ==, 12);
    EXPECT_COUNTER(run, "totals.bypasses", ==, 12);
}

TEST(a_providers_call_is_not_cached_twice, ANY_RDMA)
{
    struct run run = passes(run_preloaded(CACHED "ibverbs beside_libfabric"));

    EXPECT_TEXT(run.out, "1 1\n");
    EXPECT_COUNTER(run, "totals.requests", ==, 20);
    run = passes(
        run_preloaded(CACHED "FIMRC_PROVIDERS=^verbs FI_MR_CACHE_MAX_COUNT=0 ibverbs beside_libfabric"));
    EXPECT_TEXT(run.out, "10 1\n");
}

/* Server and client each leave a report, which shows that their calls came through fimrc. */
static const struct {
    const char *name, *arguments, *port, *success;
} packaged[] = {
    {"ibv_rc_pingpong", "-g 1 -c -n 20 -s 65536", "18601", "20 iters in"},
    {"ib_write_bw", "-x 1 -F -n 20 -s 16384", "18602", "BW average"},
    {"ib_read_lat", "-x 1 -F -n 20 -s 4096", "18603", "t_typical"},
    {"ib_send_bw", "-x 1 -F -n 20 -s 4096 -q 2 --mr_per_qp", "18604", "BW average"},
};

TEST_EACH(passes_its_own_checks, RDMA, packaged)
{
    need(packaged[row].name);
    struct run run = passes(
        run_shell("port=%s; side() { LD_PRELOAD=$LIBFIMRC FIMRC_VERBS=yes FIMRC_STATS=$1.json %s %s -p $port "
                  "$2 2>&1; }\n"
                  "side server & until grep -qs \":$(printf %%04X $port) 0*:0000 0A\" /proc/net/tcp{,6}; do\n"
                  "kill -0 $! || exit; sleep 0.1; done; side client 127.0.0.1 && wait $!",
                  packaged[row].port, packaged[row].name, packaged[row].arguments));

    EXPECT_CONTAINS(run.out, packaged[row].success);
    EXPECT_MSG(!strstr(run.out, "invalid data"), "%s", run.out);
    EXPECT_THAT(counter(json_load_file("server.json", 0, NULL), "totals.misses"), >, 0);
    EXPECT_THAT(counter(json_load_file("client.json", 0, NULL), "totals.misses"), >, 0);
}

static const struct {
    const char *name, *settings, *ways;
    int fewest;
} layers[] = {
    {"at once", "", "", 80},
    {"settled with shared memory", "STALE_SETTLE=1 FIMRC_SHARED_MEMORY=yes",
     "shmdt madv_remove remap_file_pages", 3},
    {"settled without userfaultfd", "STALE_SETTLE=1 FIMRC_USERFAULTFD=no STALE_ALLOW=unwatched",
     "'munmap_*' 'free_*' 'madv_*'", 15},
};

TEST_EACH(no_way_of_replacing_pages_sends_old_bytes_or_leaves_them_pinned, RDMA | SLOW, layers)
{
    struct run run = run_preloaded(STALE_SETTINGS "FIMRC_VERBS=yes %s stale ibverbs %s", layers[row].settings,
                                   layers[row].ways);
    int right = 0;

    for (const char *at = run.out; (at = strstr(at, " ok\n")); at++)
        right++;
    note("%d ways", right);
    run.out = ""; /* a failure shows the faults alone */
    passes(run);
    EXPECT_THAT(right, >=, layers[row].fewest);
}

TEST(a_cache_that_watched_nothing_would_send_old_bytes, RDMA)
{
    EXPECT_TEXT(passes(run_plain("STALE_NAIVE=1 STALE_ALLOW=uncached stale ibverbs munmap_whole")).out,
                "munmap_whole STALE: the transfer carried the old bytes\n");
}

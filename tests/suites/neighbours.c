/* Other allocators and other watchers of memory keep working, and fimrc is never stale beside them. */
#include "tests/suites/allocators.h"
#include "tests/suites/checks.h"

#include <stdlib.h>

#define SOME_WAYS                                                                                            \
    "control 'free_*' 'realloc_*' cxx_delete munmap_middle madv_dontneed mremap_move mmap_fixed sbrk"
#define NO_WATCHER "FIMRC_USERFAULTFD=no "
#define ONE_REPORT PATIENT "STALE_ALLOW=unwatched,uncached "

static void expect_never_stale(const char *settings, const char *program, const char *allowed)
{
    passes(run_preloaded(STALE_SETTINGS "STALE_SETTLE=1 %s STALE_ALLOW=%s %s pin " SOME_WAYS, settings,
                         allowed, program));
}

TEST_EACH(nothing_is_stale_under, HOST, allocators)
{
    const char *settings = with_allocator(allocators[row]),
               *hidden = allocators[row].ahead ? "hidden_free" : "";
    struct run run = passes(run_preloaded(ONE_REPORT "%s stale pin control", settings));

    expect_layer(run, "allocator", !allocators[row].ahead, text_of("%.8s", allocators[row].name));
    expect_never_stale(text_of(NO_WATCHER "%s", settings), "stale",
                       text_of("other_heap,unwatched,%s", hidden));
    expect_never_stale(settings, "stale", text_of("other_heap,%s", hidden));
}

TEST(nothing_is_stale_with_jemalloc_linked_into_the_program, HOST)
{
    need("stale-jemalloc");
    expect_never_stale(NO_WATCHER "MALLOC_CONF=dirty_decay_ms:0", "stale-jemalloc",
                       "other_heap,hidden_free,unwatched");
    expect_never_stale("MALLOC_CONF=dirty_decay_ms:0", "stale-jemalloc", "other_heap,hidden_free");
}

/* Each keeps some call from reaching fimrc. */
static const struct {
    const char *name, *settings, *program, *layer;
} blinders[] = {
    {"an unknown allocator in the program", "", "stale-hidden-heap", "allocator"},
    {"an unknown allocator ahead", "LD_PRELOAD=\"$PLUGINS/hidden_heap.so $LIBFIMRC\"", "stale", "allocator"},
    {"an unknown allocator behind", "LD_PRELOAD=\"$LIBFIMRC $PLUGINS/hidden_heap.so\"", "stale", "allocator"},
    {"a forwarding preload ahead", "LD_PRELOAD=\"$PLUGINS/forwarder.so $LIBFIMRC\"", "stale",
     "mapping_calls"},
};

TEST_EACH(only_userfaultfd_allows_caching_under, HOST, blinders)
{
    const char *settings = blinders[row].settings, *program = blinders[row].program;
    struct run run = passes(run_preloaded(ONE_REPORT NO_WATCHER "%s %s pin control", settings, program));

    expect_layer(run, blinders[row].layer, false, " ");
    EXPECT_COUNTER(run, "bypasses.unwatched", ==, counter(run.report, "totals.requests"));
    expect_never_stale(text_of(NO_WATCHER "%s", settings), program, "unwatched,uncached");
    expect_never_stale(settings, program, "hidden_free");
}

TEST(a_forwarding_preload_behind_sees_its_calls, HOST)
{
    passes_either_way("LD_PRELOAD=\"$LIBFIMRC $PLUGINS/forwarder.so\"", "lives_beside_a_forwarder before");
}

TEST(a_forwarding_preload_ahead_sees_its_calls, HOST)
{
    passes_either_way("LD_PRELOAD=\"$PLUGINS/forwarder.so $LIBFIMRC\"",
                      "lives_beside_a_forwarder before may_not_cache");
}

TEST(every_form_of_delete_unpins, HOST)
{
    passes(run_preloaded(PATIENT NO_WATCHER "FIMRC_FREE=drop operators delete_registered_blocks"));
    passes(run_preloaded("operators fail_as_usual"));
}

/* These allocators have operators of their own, which call nothing that fimrc interposes until they purge. */
TEST_EACH(every_form_of_delete_is_safe_under, HOST, allocators)
{
    struct run run = passes(run_preloaded(PATIENT NO_WATCHER
                                          "FIMRC_FREE=drop %s operators delete_registered_blocks hidden_free",
                                          with_allocator(allocators[row])));

    EXPECT_COUNTER(run, "totals.hits", >, 0);
}

static const char *const orders[] = {"before", "after"};

/* The system has UCX 1.13 or so, and the prefix of libfabric 2.x brings a newer one. */
static void need_newer_ucx(void)
{
    if (place == HOST_2)
        need(text_of("%s/lib/libucs.so.0", getenv("LIBFABRIC2")));
}

TEST_EACH(ucx_and_fimrc_both_see_releases_when_ucx_starts, ANY_HOST, orders)
{
    need_newer_ucx();
    passes_either_way("", text_of("lives_beside_ucx %s", orders[row]));
}

/* In this mode UCX rewrites every library's GOT, and its calls then skip fimrc's hooks. */
TEST_EACH(nothing_is_stale_when_ucx_in_reloc_mode_starts, ANY_HOST, orders)
{
    need_newer_ucx();
    passes_either_way("UCX_MEM_MMAP_HOOK_MODE=reloc",
                      text_of("lives_beside_ucx %s may_not_cache", orders[row]));
}

TEST_EACH(open_mpi_and_fimrc_both_see_releases_when_its_patcher_starts, HOST, orders)
{
    passes_either_way("", text_of("lives_beside_open_mpi %s", orders[row]));
}

/* Once libfabric has a userfaultfd, fimrc caches nothing that pins. */
static const struct {
    const char *name, *monitor, *arguments;
} monitors[] = {
    {"memhooks before", "memhooks", "before"},
    {"memhooks after", "memhooks", "after"},
    {"userfaultfd before", "userfaultfd", "before may_not_cache"},
    {"userfaultfd after", "userfaultfd", "after may_not_cache"},
};

TEST_EACH(libfabric_and_fimrc_both_see_releases_with_its_monitor, ANY_RDMA, monitors)
{
    passes(run_preloaded(
        PATIENT "FIMRC_PROVIDERS=pin FI_MR_CACHE_MONITOR=%s safety lives_beside_libfabrics_monitor %s",
        monitors[row].monitor, monitors[row].arguments));
}

/* Here both watch the same domain. memhooks is the default, which tests/suites/stale.c runs under. */
TEST(nothing_is_stale_on_a_domain_with_libfabrics_userfaultfd_monitor, ANY_RDMA)
{
    passes(run_preloaded(STALE_SETTINGS "FI_PROVIDER=verbs FI_MR_CACHE_MONITOR=userfaultfd STALE_SETTLE=1 "
                                        "STALE_ALLOW=unwatched stale verbs free_mmapped madv_dontneed"));
}

/* No way of replacing pages leaves a registration stale or pinned. tests/programs/stale has the ways. */
#include "tests/suites/checks.h"

#include <stdlib.h>

#define SETTLE "STALE_SETTLE=1 "
#define NO_WATCHER "FIMRC_USERFAULTFD=no "

static void expect_all_ways_pass(struct run run)
{
    const char *verdicts = run.out;

    run.out = ""; /* a failure shows the faults alone */
    passes(run);
    EXPECT_CONTAINS(verdicts, "control ok");
}

TEST(the_ways_fool_a_cache_that_watches_nothing, HOST)
{
    struct run run = passes(run_plain("STALE_NAIVE=1 STALE_ALLOW=read_only stale pin"));

    EXPECT_CONTAINS(run.out, "munmap_whole STALE");
}

/* The pin provider has no cache of its own, and refuses read-only memory. */
static const struct {
    const char *name, *settings, *allowed;
} on_pin[] = {
    {"at once", "", ""},
    {"settled", SETTLE, ""},
    {"at once without userfaultfd", NO_WATCHER, "unwatched"},
    {"settled without userfaultfd", SETTLE NO_WATCHER, "unwatched"},
};

TEST_EACH(nothing_is_stale_or_left_pinned, ANY_HOST, on_pin)
{
    expect_all_ways_pass(run_preloaded(STALE_SETTINGS "%s STALE_ALLOW=read_only,%s stale pin",
                                       on_pin[row].settings, on_pin[row].allowed));
}

static const char *const options[] = {"VERIFY=yes", "USERFAULTFD=yes", "FREE=drop", "SHARED_MEMORY=yes"};

TEST_EACH(nothing_is_stale_or_left_pinned_under, HOST, options)
{
    expect_all_ways_pass(
        run_preloaded(STALE_SETTINGS SETTLE "FIMRC_%s STALE_ALLOW=read_only stale pin", options[row]));
}

TEST(nothing_is_stale_or_left_pinned_where_userfaultfd_is_blocked, HOST)
{
    expect_all_ways_pass(run_preloaded(STALE_SETTINGS SETTLE "STALE_ALLOW=read_only,unwatched "
                                                             "safety without userfaultfd stale pin"));
}

TEST(the_ways_fool_a_cache_that_watches_nothing_on_efa, EVERY_EFA | EVERY_DIRECT)
{
    struct run run = passes(run_plain("STALE_NAIVE=1 stale efa control munmap_whole"));

    EXPECT_CONTAINS(run.out, "munmap_whole STALE");
}

/* The stand-in device refuses read-only memory. */
static void try_ways_on_efa(const char *settings, const char *ways)
{
    expect_all_ways_pass(
        run_preloaded(STALE_SETTINGS "%s STALE_ALLOW=read_only stale efa %s", settings, ways));
}

/* The releases in between get all the ways on one kind of domain, and a sample on the others. */
static const char *ways_for_other_domains(void)
{
    if (place & (EFA_BETWEEN | DIRECT_BETWEEN))
        return "control free_mmapped munmap_whole 'mremap_*' 'madv_d*' 'asm_m*d*' fork_after";
    return "";
}

TEST(nothing_is_stale_or_left_pinned_on_efa, EVERY_EFA | EVERY_DIRECT)
{
    try_ways_on_efa(SETTLE, "");
}

TEST(nothing_is_stale_on_efa_without_fi_mr_prov_key, EVERY_EFA | EVERY_DIRECT)
{
    try_ways_on_efa("STALE_HINTS=no-keys", ways_for_other_domains());
}

TEST(nothing_is_stale_on_efa_with_atomics, EVERY_EFA)
{
    try_ways_on_efa("STALE_HINTS=atomic", ways_for_other_domains());
}

/* Emulation is slow, so each row takes a sample of the ways. `make stale-matrix` has every row take all. */
static const struct {
    const char *name, *settings, *allowed, *sample;
} on_verbs[] = {
    {"own cache on at once", "", "read_only", "race_asm_munmap uring_madvise 'syscall_*'"},
    {"own cache on settled", SETTLE, "read_only", "free_mmapped 'asm_m*d*' 'file_*' 'mremap_*'"},
    {"own cache off at once", OWN_CACHE_OFF, "", "'cow_*' 'mprotect_*' 'madv_d*'"},
    {"own cache off settled", OWN_CACHE_OFF SETTLE, "", "'munmap_*' 'unaligned_*'"},
    {"own cache on at once without userfaultfd", NO_WATCHER, "read_only,unwatched",
     "asm_munmap 'stack_of_*'"},
    {"own cache on settled without userfaultfd", NO_WATCHER SETTLE, "read_only,unwatched",
     "madv_dontneed dlclose"},
    {"own cache off at once without userfaultfd", NO_WATCHER OWN_CACHE_OFF, "unwatched",
     "mremap_target fork_after"},
    {"own cache off settled without userfaultfd", NO_WATCHER OWN_CACHE_OFF SETTLE, "unwatched",
     "realloc_move sbrk"},
};

TEST_EACH(nothing_is_stale_or_left_pinned_on_verbs, ANY_RDMA, on_verbs)
{
    const char *ways = getenv("STALE_EVERY_WAY") ? "'*'" : on_verbs[row].sample;

    expect_all_ways_pass(run_preloaded(STALE_SETTINGS
                                       "FI_PROVIDER=verbs %s STALE_ALLOW=%s stale verbs control %s",
                                       on_verbs[row].settings, on_verbs[row].allowed, ways));
}

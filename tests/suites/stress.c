/* Eight threads at random, under tight limits. `make soak` runs the first test for much longer. */
#include "tests/suites/allocators.h"
#include "tests/suites/checks.h"

#include <inttypes.h>
#include <stdlib.h>

/* The provider's own limit is 56 regions. */
#define TIGHT PATIENT "FIMRC_MAX_REGIONS=48 FIMRC_MAX_BYTES=1M "
#define SHORT_RUN "stress runs 30000"

static const char *setting(const char *variable, const char *fallback)
{
    return getenv(variable) ? getenv(variable) : fallback;
}

TEST(no_byte_is_stale_and_nothing_stays_pinned, HOST)
{
    static const char *const at_work[] = {"hits",    "invalidations", "evictions", "exhaustions",
                                          "widened", "parked",        "unparked"};
    struct run run = passes(run_preloaded(TIGHT "TIMEOUT=880 stress runs %s %" PRIu64 " watched",
                                          setting("STRESS_OPERATIONS", "150000"), test_seed()));
    const char *figures = strsep(&run.out, "\n");

    for (size_t i = 0; i < sizeof at_work / sizeof *at_work; i++) {
        long long count = counter(run.report, text_of("totals.%s", at_work[i]));
        EXPECT_MSG(count > 0, "the run had no %s", at_work[i]);
        figures = text_of("%s, %lld %s", figures, count, at_work[i]);
    }
    EXPECT_COUNTER(run, "totals.hits", >, counter(run.report, "totals.requests") / 3);
    note("%s", figures);
}

static const struct {
    const char *name, *prefix, *kind;
} variants[] = {
    {"without userfaultfd", "FIMRC_USERFAULTFD=no", "hooked"},
    {"without membarrier", "safety without membarrier", "hooked"},
    {"when verifying", "FIMRC_VERIFY=yes", "watched"},
    {"under cover", "FIMRC_REMOTE=cover", "hooked"},
    {"when every block is kept", "FIMRC_FREE=keep FIMRC_IDLE_TIMEOUT=100ms", "hooked"},
    {"when entries expire at once", "FIMRC_IDLE_TIMEOUT=2ms", "hooked"},
    {"in share mode", "FIMRC_MODE=share", "hooked"},
};

TEST_EACH(no_byte_is_stale, HOST, variants)
{
    struct run run =
        run_preloaded(TIGHT "%s " SHORT_RUN " %d %s", variants[row].prefix, row + 2, variants[row].kind);

    EXPECT_COUNTER(passes(run), "totals.hits", >, 0);
}

TEST_EACH(no_byte_is_stale_under, HOST, allocators)
{
    struct run run =
        run_preloaded(TIGHT "FIMRC_USERFAULTFD=no %s " SHORT_RUN " %d %s", with_allocator(allocators[row]),
                      row + 20, allocators[row].ahead ? "hidden_free" : "hooked");

    EXPECT_COUNTER(passes(run), "totals.hits", >, 0);
}

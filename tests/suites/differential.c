/* Promise 1: the same calls give the same results with the preload and without. */
#include "tests/harness/harness.h"

#include <inttypes.h>

struct variant {
    const char *name, *settings, *provider, *mode;
};

static void expect_same_transcript(char *plain, char *cached, const char *command)
{
    for (int line = 1; plain || cached; line++) {
        const char *expected = strsep(&plain, "\n"), *got = strsep(&cached, "\n");

        EXPECT_MSG(expected && got && !strcmp(expected, got), "%s, line %d\nwithout: %s\nwith:    %s",
                   command, line, expected, got);
    }
}

/* TEST_SEED tries another sequence. */
static void compare(const struct variant *variant, int steps)
{
    const char *command = text_of("FI_MR_CACHE_MAX_COUNT=0 %s differential run '%s' %s %" PRIu64 " %d",
                                  variant->settings, variant->provider, variant->mode, test_seed(), steps);
    struct run plain = passes(run_plain("%s", command)), cached = passes(run_preloaded("%s", command));

    EXPECT_CONTAINS(plain.out, " = -"); /* some calls were refused */
    EXPECT_COUNTER(cached, "totals.hits", >, steps / 100);
    expect_same_transcript(plain.out, cached.out, command);
    EXPECT_TEXT(cached.err, plain.err);
}

static const struct variant software[] = {
    {"pin", "", "pin", "plain"},
    {"pin under cover", "FIMRC_REMOTE=cover", "pin", "plain"},
    {"pin with chosen keys", "FI_PIN_MR_MODE=0x34", "pin", "plain"},
    {"tcp", "", "tcp", "plain"},
    {"tcp with offsets", "", "tcp", "own-keys"},
    {"tcp under tight limits", "FIMRC_MAX_REGIONS=3 FIMRC_IDLE_TIMEOUT=2ms", "tcp", "own-keys"},
    {"shm", "", "shm", "plain"},
    {"sockets", "", "sockets", "plain"},
    {"sockets with offsets", "", "sockets", "own-keys"},
    {"rxm over tcp", "", "tcp;ofi_rxm", "own-keys"},
    {"rxm over tcp with atomics", "", "tcp;ofi_rxm", "atomic"},
};

TEST_EACH(a_program_sees_no_difference_on, ANY_HOST, software)
{
    compare(&software[row], 8000);
}

static const struct variant verbs[] = {
    {"verbs", "", "verbs", "plain"},
    {"rxm", "", "verbs;ofi_rxm", "plain"},
    {"rxm with atomics", "", "verbs;ofi_rxm", "atomic"},
};

TEST_EACH(a_program_sees_no_difference_over, ANY_RDMA, verbs)
{
    compare(&verbs[row], 2000);
}

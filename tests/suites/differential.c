/* Promise 1: the same calls give the same results with the preload and without. */
#include "tests/suites/checks.h"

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

static int count_requests(const char *transcript)
{
    int count = 0;

    for (const char *at = transcript; (at = strstr(at, "register ")); at++)
        count++;
    return count;
}

/* What differs between the run with fimrc and its reference, and which requests neither makes. */
struct comparison {
    const char *without_fimrc, *with_fimrc, *left_out;
};

static const struct comparison own_cache_off = {OWN_CACHE_OFF, OWN_CACHE_OFF, ""};
static const struct comparison defaults = {"", "", ""};

/* TEST_SEED tries another sequence. */
static struct run compare_transcripts(const struct variant *variant, struct comparison comparison, int steps)
{
    const char *command = text_of("%s differential run '%s' %s %" PRIu64 " %d %s", variant->settings,
                                  variant->provider, variant->mode, test_seed(), steps, comparison.left_out);
    struct run plain = passes(run_plain("%s%s", comparison.without_fimrc, command));
    struct run cached = passes(run_preloaded("%s%s", comparison.with_fimrc, command));

    EXPECT_CONTAINS(plain.out, " = -"); /* some calls were refused */
    EXPECT_COUNTER(cached, "totals.requests", ==, count_requests(cached.out));
    expect_same_transcript(plain.out, cached.out, command);
    EXPECT_TEXT(cached.err, plain.err);
    return cached;
}

static void compare(const struct variant *variant, struct comparison comparison, int steps)
{
    EXPECT_COUNTER(compare_transcripts(variant, comparison, steps), "totals.hits", >, steps / 100);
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

TEST_EACH(a_program_sees_no_difference_on, EVERY_HOST, software)
{
    compare(&software[row], own_cache_off, 8000);
}

static const char *const providers[] = {"tcp", "shm", "sockets", "tcp;ofi_rxm"};

TEST_EACH(a_program_sees_no_difference_at_any_threading_level_on, EVERY_HOST, providers)
{
    /* The rows above have FI_THREAD_SAFE, and libfabric 2.0 dropped the last two. */
    static const char *const levels[] = {"domain", "completion", "fid", "endpoint"};
    const int release = libfabric_release(), level_count = release < RELEASE(2, 0) ? 4 : 2;
    const bool is_tcp = strcmp(providers[row], "tcp") == 0;
    /* In 1.17 tcp itself has no reliable datagram endpoints. */
    const char *endpoint = is_tcp && release < RELEASE(1, 18) ? "plain" : "rdm";

    for (int i = 0; i < level_count; i++) {
        const struct variant variant = {"", "", providers[row], text_of("%s,%s", endpoint, levels[i])};
        const struct run run = compare_transcripts(&variant, own_cache_off, 1000);
        const bool is_multiplexed =
            is_tcp && strcmp(levels[i], "completion") == 0 && release >= RELEASE(2, 0);

        EXPECT_THAT(counter(run.report, "totals.hits") > 0, ==, !is_multiplexed);
    }
}

static const char *const efa_hints[] = {"plain", "no-keys", "domain", "completion"};

TEST_EACH(a_program_sees_no_difference_on_efa, EVERY_EFA | EVERY_DIRECT, efa_hints)
{
    compare(&(struct variant){"", "", "efa", efa_hints[row]}, defaults, 2000);
}

static const char *const atomic_hints[] = {"atomic", "atomic,domain"};

TEST_EACH(a_program_sees_no_difference_on_efa_with, EVERY_EFA, atomic_hints)
{
    compare(&(struct variant){"", "", "efa", atomic_hints[row]}, defaults, 2000);
}

TEST(a_program_sees_no_difference_on_efa_with_its_inner_shm_domain, EVERY_EFA)
{
    compare(&(struct variant){"", "FI_EFA_ENABLE_SHM_TRANSFER=1", "efa", "plain"}, defaults, 2000);
}

TEST(a_program_sees_no_difference_on_efa_without_fi_mr_local, EVERY_EFA)
{
    /* The cache answers a zero or wrapping length from whatever it holds, as it does on verbs. */
    compare_transcripts(&(struct variant){"", "", "efa", "no-local"}, (struct comparison){"", "", "lengths"},
                        2000);
}

static const struct variant verbs[] = {
    {"verbs", "", "verbs", "plain"},
    {"rxm", "", "verbs;ofi_rxm", "plain"},
    {"rxm with atomics", "", "verbs;ofi_rxm", "atomic"},
};

TEST_EACH(a_program_sees_no_difference_over, ANY_RDMA, verbs)
{
    compare(&verbs[row], own_cache_off, 2000);
}

TEST_EACH(a_program_sees_no_difference_above_the_cache_of, ANY_RDMA, verbs)
{
    /*
     * libfabric's cache answers a zero or wrapping length from whatever it happens to hold, so no two runs
     * with different caches agree on those. The same goes for read-only sources, which fimrc always accepts.
     */
    struct comparison comparison = {OWN_CACHE_ON, OWN_CACHE_ON, "lengths,sources"};

    /*
     * With atomics, rxm refuses the second of two open regions to which libfabric's cache gave one key. fimrc
     * accepts it, as the provider does with no cache, so that is the reference. Verbs asks for every right
     * when its cache is on, which changes the answer for unwritable memory, and for local regions, since
     * soft-RoCE gives them all one key.
     */
    if (strcmp(verbs[row].mode, "atomic") == 0)
        comparison = (struct comparison){OWN_CACHE_OFF, OWN_CACHE_ON, "lengths,unwritable,local"};
    compare(&verbs[row], comparison, 2000);
}

TEST(an_empty_request_that_succeeds_above_the_cache_of_verbs_keeps_errno, ANY_RDMA)
{
    const char *command = "differential asks_for_no_bytes_of_a_closed_region";
    const struct run plain = passes(run_plain("%s", command));

    EXPECT_CONTAINS(plain.out, "= 0 errno");
    EXPECT_TEXT(passes(run_preloaded("%s", command)).out, plain.out);
}

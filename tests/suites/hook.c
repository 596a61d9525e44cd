/* The hook provider, for programs whose fi_fabric does not pass through the preload. */
#include "tests/harness/harness.h"

#define WITH_PATH "FI_PROVIDER_PATH=\"$FI_PROVIDER_PATH:$BUILD/fimrc-hook\" "
#define HOOKED WITH_PATH "FI_HOOK=fimrc "
#define DEEP "deep_loader \"$PLUGINS/heap_user.so\" "

TEST(a_program_that_calls_through_a_handle_gets_hits_and_new_pages, EVERY_HOST)
{
    EXPECT_TEXT(passes(run_preloaded("through_handle pin")).out, "real registrations: 10\n");

    struct run run = passes(run_preloaded(HOOKED "through_handle pin"));
    EXPECT_TEXT(run.out, "real registrations: 2\n");
    EXPECT_COUNTER(run, "totals.hits", ==, 8);
    EXPECT_COUNTER(run, "misses.unmapped", ==, 1);
}

TEST(a_program_that_calls_through_a_handle_needs_no_userfaultfd, HOST)
{
    EXPECT_COUNTER(passes(run_preloaded(HOOKED "FIMRC_USERFAULTFD=no through_handle pin")), "totals.hits", ==,
                   8);
}

TEST(a_deep_bound_library_gets_hits_and_new_pages, EVERY_HOST)
{
    EXPECT_TEXT(passes(run_preloaded(DEEP "now")).out, "real registrations: 10\n");

    struct run run = passes(run_preloaded(HOOKED DEEP "now"));
    if (!json_is_true(
            json_object_get(json_object_get(json_object_get(run.report, "layers"), "userfaultfd"), "active")))
        skip("userfaultfd is blocked here");
    EXPECT_TEXT(run.out, "real registrations: 5\n");
}

static const char *const bindings[] = {"now", "lazy", "global"};

TEST_EACH(a_deep_bound_library_is_not_cached_without_userfaultfd, ANY_HOST, bindings)
{
    struct run run = passes(run_preloaded(HOOKED "FIMRC_USERFAULTFD=no " DEEP "%s", bindings[row]));

    EXPECT_COUNTER(run, "bypasses.unwatched", ==, 10);
}

static void expect_wrapped_once(struct run run, int hits)
{
    EXPECT_COUNTER(run, "totals.requests", ==, 10);
    EXPECT_COUNTER(run, "totals.hits", ==, hits);
    EXPECT_THAT(json_array_size(json_object_get(run.report, "domains")), ==, 1);
}

TEST(a_domain_reached_both_ways_is_wrapped_once, EVERY_HOST)
{
    expect_wrapped_once(passes(run_preloaded(HOOKED "direct")), 9);
    expect_wrapped_once(passes(run_preloaded(WITH_PATH "FI_HOOK='fimrc;fimrc' through_handle pin")), 8);
}

/* Under rxm the outer fabric comes through the hook and the inner one through the preload. */
static const char *const providers[] = {"tcp", "tcp;ofi_rxm", "shm"};

TEST_EACH(a_call_through_a_handle_counts_once_on, EVERY_HOST, providers)
{
    expect_wrapped_once(passes(run_preloaded(HOOKED "through_handle '%s'", providers[row])), 8);
}

TEST(verbs_under_rxm_is_cached_through_a_handle, ANY_RDMA)
{
    expect_wrapped_once(
        passes(run_preloaded(
            HOOKED "LD_PRELOAD=\"$LIBFIMRC:$PLUGINS/count_verbs.so\" through_handle 'verbs;ofi_rxm'")),
        8);
    EXPECT_TEXT(read_file("verbs-registrations"), "2\n");
}

TEST(it_works_beside_another_hook_and_a_provider_filter, EVERY_HOST)
{
    expect_wrapped_once(
        passes(run_preloaded(WITH_PATH "FI_HOOK='noop;fimrc' FI_PROVIDER=shm through_handle shm")), 8);
}

TEST(without_the_library_or_when_that_is_off_it_does_nothing, ANY_HOST)
{
    struct run runs[] = {passes(run_plain(HOOKED "through_handle pin")),
                         passes(run_preloaded(HOOKED "FIMRC_MODE=off through_handle pin"))};

    for (int i = 0; i < 2; i++) {
        EXPECT_TEXT(runs[i].out, "real registrations: 10\n");
        EXPECT_TEXT(runs[i].err, "");
    }
}

static const struct {
    const char *name, *script;
} launchers[] = {
    {"fimrc run", "exec fimrc run -- fimrc run -- \"$@\""},
    {"preload.env", "cd launch && . ./preload.env && . ./preload.env && exec \"$@\""},
};

/* Each is applied twice, which must change no more than once. */
static struct run launch(int row, const char *settings, const char *command)
{
    passes(
        run_shell("mkdir -p launch && cp \"$ROOT/preload.env\" launch && ln -sfn \"$BUILD\" launch/build"));
    return passes(
        run_plain("env -u FI_PROVIDER_PATH %s sh -c '%s' - %s", settings, launchers[row].script, command));
}

TEST_EACH(it_is_switched_on_by, EVERY_HOST, launchers)
{
    EXPECT_CONTAINS(launch(row, "", "through_handle shm").err, "hits        8");
    EXPECT_CONTAINS(launch(row, "FI_PROVIDER_PATH=\"$FI_PROVIDER_PATH\"", "through_handle pin").err,
                    "hits        8");
}

/*
 * The pin provider poses as one that libfabric looks for by itself, but only while FI_PROVIDER_PATH is unset.
 */
TEST_EACH(a_provider_on_the_default_search_is_not_hidden_by, EVERY_HOST, launchers)
{
    passes(run_shell("mkdir found && cp \"$FI_PROVIDER_PATH/libpin-fi.so\" found/libusnic-fi.so"));
    struct run run = launch(row, "LD_LIBRARY_PATH=\"$SCRATCH/found:$LD_LIBRARY_PATH\"", "through_handle pin");
    EXPECT_TEXT(run.out, "real registrations: 2\n");
}

TEST_EACH(the_users_own_settings_are_kept_by, HOST, launchers)
{
    static const char *const cases[][2] = {
        {"", "fimrc | unset | HOOK"},
        {"FI_PROVIDER_PATH= FI_HOOK= LD_LIBRARY_PATH=/a", "fimrc |  | /a:HOOK"},
        {"FI_PROVIDER_PATH=/a:/b FI_HOOK='perf;debug'",
         "perf;debug;fimrc | /a:/b:HOOK:+HOOK/libfimrc-fi.so | "},
        {"FI_PROVIDER_PATH=@/a FI_HOOK='fimrc;perf'", "fimrc;perf | @/a:HOOK:+HOOK/libfimrc-fi.so | "},
        {"FI_PROVIDER_PATH=+/a.so:/b", "fimrc | +/a.so:/b:HOOK:+HOOK/libfimrc-fi.so | "},
        {"FI_PROVIDER_PATH=+/a.so:+/b.so", " | +/a.so:+/b.so | "},
        {"FI_PROVIDER_PATH=@ FI_HOOK=perf", "perf | @ | "},
    };

    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        EXPECT_TEXT(launch(row, text_of("-u LD_LIBRARY_PATH %s", cases[i][0]),
                           "sh -c 'echo \"$FI_HOOK | ${FI_PROVIDER_PATH-unset} | $LD_LIBRARY_PATH\" | "
                           "sed \"s,/[^:]*/fimrc-hook,HOOK,g\"'")
                        .out,
                    text_of("%s\n", cases[i][1]));
}

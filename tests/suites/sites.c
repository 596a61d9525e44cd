/* FIMRC_SITES, and the lines that `fimrc report` adds. */
#include "tests/harness/harness.h"

#include <stdlib.h>

static struct run with_sites(const char *command)
{
    struct run run = passes(run_preloaded("FIMRC_SITES=yes %s", command));
    if (strstr(run.err, "libunwind"))
        skip("libunwind is not installed");
    return run;
}

static json_t *site(const json_t *report, size_t index)
{
    return json_array_get(json_object_get(report, "sites"), index);
}

static const char *innermost(const json_t *report, const char *key)
{
    json_t *frame = json_array_get(json_object_get(site(report, 0), "frames"), 0);
    EXPECT(frame != NULL);
    return json_string_value(json_object_get(frame, key));
}

static json_t *merged(void)
{
    return json_loads(passes(run_plain("fimrc report --json .")).out, 0, NULL);
}

static void expect_line_found(void)
{
    EXPECT_TEXT(
        innermost(merged(), "source"),
        run_shell(
            "echo -n workload.c:$(grep -n 'the busy site' $ROOT/tests/programs/workload.c | cut -d: -f1)")
            .out);
}

TEST(the_busiest_site_comes_first_and_hits_are_not_counted, ANY_HOST)
{
    struct run run = with_sites("workload sites 6 50");
    long long misses = 0;
    EXPECT_CONTAINS(innermost(run.report, "function"), "missing_often");
    EXPECT_THAT(counter(site(run.report, 0), "misses"), ==, 6);
    for (size_t i = 0; site(run.report, i); i++)
        misses += counter(site(run.report, i), "misses");
    EXPECT_COUNTER(run, "totals.misses", ==, misses);
    EXPECT(!strstr(json_dumps(json_object_get(run.report, "sites"), 0), "libfimrc"));
}

TEST(frames_of_libfabric_are_skipped, HOST)
{
    struct run run = with_sites("PROVIDER='tcp;ofi_rxm' RIGHTS=remote workload once");
    EXPECT_CONTAINS(innermost(run.report, "module"), "/workload");
}

TEST(the_command_merges_sites_and_adds_the_callers_line, HOST)
{
    with_sites("FIMRC_STATS=1.json workload sites 6");
    with_sites("FIMRC_STATS=2.json workload sites 7");
    EXPECT_THAT(counter(site(merged(), 0), "misses"), ==, 13);
    expect_line_found();
}

TEST(a_stripped_program_gives_module_and_offset, HOST)
{
    passes(run_shell("strip -o program $(command -v workload)"));
    with_sites("FIMRC_STATS=1.json ./program sites");
    EXPECT_TEXT(innermost(merged(), "function"), "");
    EXPECT_CONTAINS(passes(run_plain("fimrc report .")).out, "in (program+0x");

    passes(run_shell("cp $(command -v provider) program"));
    EXPECT_MSG(!*innermost(merged(), "source"), "took lines from another build");
    passes(run_shell("cp $(command -v workload) program"));
    expect_line_found();
}

TEST(unwinding_takes_none_of_the_callers_stack, HOST)
{
    long without = atol(passes(run_preloaded("workload sites")).out);
    EXPECT_THAT(atol(with_sites("workload sites").out), <=, without + 256);
}

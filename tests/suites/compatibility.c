/* What was built against the first release, or saved by it, still works. */
#include "tests/harness/harness.h"

#include <stdlib.h>

#define FIRST_RELEASE "/tests/suites/fixtures/first-release/"
#define SAVED_REPORT "\"$ROOT" FIRST_RELEASE "report.json\""

static json_t *saved_report(void)
{
    json_t *report = json_load_file(text_of("%s" FIRST_RELEASE "report.json", getenv("ROOT")), 0, NULL);

    EXPECT(report != NULL);
    return report;
}

static struct run run_old_program(const char *arguments)
{
    passes(run_shell("cc -o program \"$ROOT" FIRST_RELEASE "program.c\" -lfabric -ldl"));
    return passes(run_preloaded("FIMRC_SITES=yes ./program %s", arguments));
}

/* Advice is worked out afresh, so its words may change. */
static void expect_kept(json_t *saved, json_t *present, const char *path, bool same_values)
{
    const char *key;
    json_t *member;
    size_t index;

    EXPECT_MSG(present && json_is_boolean(saved) == json_is_boolean(present), "%s has gone", path);
    /* Whether the memlock limit is null depends on the host. */
    if (strcmp(path, ".advice") == 0 || (!same_values && strcmp(path, ".limits.memlock_limit") == 0))
        return;
    if (!json_is_boolean(saved))
        EXPECT_MSG(json_typeof(saved) == json_typeof(present), "%s has another type", path);
    if (same_values && !json_is_object(saved) && !json_is_array(saved))
        EXPECT_MSG(json_equal(saved, present), "%s has another value", path);
    json_object_foreach(saved, key, member)
        expect_kept(member, json_object_get(present, key), text_of("%s.%s", path, key), same_values);
    json_array_foreach(saved, index, member)
        expect_kept(member, json_array_get(present, index), text_of("%s.%zu", path, index), same_values);
}

static const char *counter_names(const char *group, const char *prefix)
{
    const char *names = "", *key;
    json_t *counters = json_object_get(saved_report(), group), *member;

    EXPECT(json_object_size(counters) > 0);
    json_object_foreach(counters, key, member) names = text_of("%s %s%s", names, prefix, key);
    return names;
}

TEST(a_program_built_against_the_first_header_gets_the_same_hits, ANY_HOST)
{
    EXPECT_TEXT(run_old_program("").out,
                "new 2\npinned 3\nflushed 2\ninvalidated 2\nexcluded 0\nincluded 2\n");
}

TEST(every_counter_of_the_first_release_can_be_read_by_name, HOST)
{
    run_old_program(text_of("%s %s %s", counter_names("totals", ""), counter_names("misses", "misses."),
                            counter_names("bypasses", "bypasses.")));
}

TEST(a_report_has_every_key_that_the_first_release_wrote, HOST)
{
    expect_kept(saved_report(), run_old_program("").report, "", false);
}

TEST(a_report_saved_by_the_first_release_opens_whole, HOST)
{
    struct run run = passes(run_plain("fimrc report --json " SAVED_REPORT));

    expect_kept(saved_report(), json_loads(run.out, 0, NULL), "", true);
    EXPECT_CONTAINS(passes(run_plain("fimrc report " SAVED_REPORT)).out, "requests   18");
    EXPECT_CONTAINS(passes(run_plain("fimrc report --html " SAVED_REPORT)).out, "node1");
}

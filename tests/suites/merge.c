/* fimrc report, on a saved format-1 report and on changed copies of it. */
#include "tests/harness/harness.h"

#include <stdlib.h>

#define FIXTURE "$ROOT/tests/suites/fixtures/format-1.json"

static json_t *fixture(void)
{
    return json_load_file(text_of("%s/tests/suites/fixtures/format-1.json", getenv("ROOT")), 0, NULL);
}

static json_t *merged(const char *paths)
{
    json_t *report = json_loads(passes(run_plain("fimrc report --json %s", paths)).out, 0, NULL);
    EXPECT(report != NULL);
    return report;
}

static void save_ranks(const char *folder, int count, int slow_rank)
{
    json_t *report = fixture(), *totals = json_object_get(report, "totals");
    passes(run_plain("mkdir %s", folder));
    for (int rank = 0; rank < count; rank++) {
        int hits = rank == slow_rank ? 100 : 900 + rank % 3;
        json_object_set_new(report, "rank", json_integer(rank));
        json_object_update_new(totals, json_pack("{sisisisi}", "requests", 1000, "hits", hits, "misses",
                                                 1000 - hits, "bypasses", 0));
        EXPECT_THAT(json_dump_file(report, text_of("%s/%d.json", folder, rank), JSON_COMPACT), ==, 0);
    }
}

/* Any object may have gained keys since, but nothing else may differ. */
static void expect_kept(json_t *saved, json_t *read, const char *path)
{
    const char *key;
    json_t *value;
    size_t i;

    if (json_is_object(saved)) {
        json_object_foreach(saved, key, value)
            expect_kept(value, json_object_get(read, key), text_of("%s.%s", path, key));
    } else if (json_is_array(saved)) {
        EXPECT_MSG(json_is_array(read) && json_array_size(read) == json_array_size(saved), "%s", path);
        json_array_foreach(saved, i, value)
            expect_kept(value, json_array_get(read, i), text_of("%s[%zu]", path, i));
    } else {
        EXPECT_MSG(json_equal(saved, read), "%s", path);
    }
}

TEST(a_saved_format_1_report_reads_as_it_did, HOST)
{
    json_t *saved = fixture();

    json_object_del(saved, "version");
    json_object_del(saved, "advice");
    expect_kept(saved, merged(FIXTURE), "report");
    EXPECT_CONTAINS(passes(run_plain("fimrc report " FIXTURE)).out, "set FIMRC_MAX_BYTES=");
}

TEST(ranks_are_summed_and_the_odd_one_is_named, HOST)
{
    save_ranks("job", 7, 4);
    json_t *report = merged("job"), *outliers = json_object_get(report, "outliers");
    EXPECT_THAT(counter(report, "processes"), ==, 7);
    EXPECT_THAT(counter(report, "totals.hits"), ==, 5400 + 5 + 100);
    EXPECT_THAT(counter(report, "misses.evicted"), ==, 7 * counter(fixture(), "misses.evicted"));
    EXPECT_THAT(counter(report, "totals.peak_idle_bytes"), ==, counter(fixture(), "totals.peak_idle_bytes"));
    EXPECT_THAT(counter(json_object_get(report, "spread"), "real_registrations.most"), ==, 900);
    EXPECT_THAT(json_array_size(outliers), ==, 1);
    EXPECT_THAT(counter(json_array_get(outliers, 0), "rank"), ==, 4);
    EXPECT_CONTAINS(passes(run_plain("fimrc report job")).out,
                    ": hit rate 10% against a median of 90% (4.json)");
}

TEST(no_process_counts_twice, HOST)
{
    save_ranks("job", 3, -1);
    passes(run_plain("fimrc report --json -o job/all.json job"));
    EXPECT_THAT(counter(merged("job job/1.json ./job/"), "totals.requests"), ==, 3000);
}

TEST(settings_that_differ_between_ranks_are_marked, HOST)
{
    passes(run_shell("sed 's/\"FIMRC_WIDEN\": \"yes\"/\"FIMRC_WIDEN\": \"no\"/' " FIXTURE " >other.json"));
    EXPECT_CONTAINS(passes(run_plain("fimrc report other.json " FIXTURE)).out, "FIMRC_WIDEN=no (varies)");
}

static const struct {
    const char *name, *maker, *cause;
} faults[] = {
    {"empty", ": >bad.json", "is empty"},
    {"cut_short", "head -c 300 " FIXTURE " >bad.json", "is cut short"},
    {"not_json", "echo a,b >bad.json", "is not valid JSON: line 1"},
    {"foreign", "echo '[{}]' >bad.json", "is not a fimrc report"},
    {"text_report", "fimrc report " FIXTURE " >bad.json", "is a text report"},
    {"oversized", "truncate -s 1G bad.json", "is too large"},
    {"newer", "echo '{\"format\": 2}' >bad.json", "has format 2, which is newer"},
    {"negative", "sed 's/\"evictions\": /&-/' " FIXTURE " >bad.json",
     "is broken: \"evictions\" must be a whole number"},
    {"wrong_sum", "sed 's/\"requests\": /&1/' " FIXTURE " >bad.json",
     "is broken: \"requests\" must be the sum"},
    {"pipe", "mkfifo bad.json", "is not a regular file"},
    {"dangling_link", "ln -s nowhere bad.json", "cannot be read: No such file"},
};

TEST_EACH(a_bad_file_is_named_with_the_cause_and_the_rest_are_merged, HOST, faults)
{
    struct run run = run_shell("cp " FIXTURE " good.json; %s; fimrc report --json .", faults[row].maker);
    EXPECT_THAT(run.status, ==, 1);
    EXPECT_CONTAINS(run.err, text_of("./bad.json %s", faults[row].cause));
    EXPECT_THAT(counter(json_loads(run.out, 0, NULL), "processes"), ==, 1);
}

TEST(a_programs_name_stays_text_everywhere, HOST)
{
    const char *start = "NAME=$'<img src=x>\\e[2J\"\\n\\xff%s'; ln -sf $(command -v workload) \"$NAME\"";
    struct run run = passes(
        run_shell("%s; fimrc run \"./$NAME\" cycle && fimrc run --stats %%e.json \"./$NAME\" cycle", start));
    EXPECT_CONTAINS(run.err, "fimrc: <img src=x>\\x1b[2J\"\\x0a\\xff%s, pid");
    EXPECT_TEXT(json_string_value(json_object_get(merged("."), "program")), "<img src=x>\033[2J\"\n\ufffd%s");
    EXPECT_CONTAINS(passes(run_plain("fimrc report .")).out, "<img src=x>\\x1b[2J\"\\x0a");
    const char *page = passes(run_plain("fimrc report --html .")).out;
    EXPECT_CONTAINS(page, "&#60;img src=x&#62;");
    EXPECT(!strstr(page, "<img") && !strstr(page, "<script") && !strstr(page, "://"));
}

TEST(ten_thousand_reports_merge_in_little_memory, HOST)
{
    save_ranks("job", 10000, 7777);
    struct run run = passes(run_shell("ulimit -v 65536; fimrc report job"));
    EXPECT_CONTAINS(run.out, "requests   10000000\n");
    EXPECT_CONTAINS(run.out, "outliers   rank 7777 on");
}

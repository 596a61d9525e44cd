#include "tests/fuzz/properties.h"
#include "tests/unit/report/unit.h"

#include "shim/report/advice.h"
#include "shim/report/as_json.h"
#include "shim/report/members.h"
#include "tools/job.h"
#include "tools/reader.h"

#include <jansson.h>

#define FIXTURE SOURCE_ROOT "/tests/suites/fixtures/format-1.json"

static struct report report, again;
static char output[JOB_OUTPUT_SIZE], reason[512];

static bool parse(const char *data, struct report *into)
{
    struct text why = text_over(reason, sizeof reason, ESCAPE_TERMINAL);
    return report_parse(data, strlen(data), into, &why);
}

static const char *as_json(const struct report *from)
{
    struct text text = text_over(output, REPORT_OUTPUT_SIZE, ESCAPE_JSON);
    report_json(from, &text);
    EXPECT(!text.overflowed);
    return output;
}

static void fill_members(const struct member *member, void *row, bool longest)
{
    static const char *const pieces[] = {"a",  "<x>",    "\"",     "\\", "\033[2J", "\n",
                                         "%s", "\u00e9", "\u202e", "&",  "'"};
    for (; member->key; member++) {
        char *field = (char *)row + member->offset;
        if (member->type == MEMBER_FLAG) {
            *(bool *)field = chance(2);
        } else if (member->type != MEMBER_STRING) {
            *(uint64_t *)field = 1 + (chance(INT64_MAX) >> chance(64));
        } else if (longest) {
            memset(field, '\1', member->size - 1);
        } else {
            snprintf(field, member->size, "%s%s%s", ANY_OF(pieces), ANY_OF(pieces), ANY_OF(pieces));
        }
    }
}

static void fill_counts(uint64_t *counts, size_t count)
{
    for (size_t i = 0; i < count; i++)
        counts[i] = chance(3) ? chance(UINT64_C(1) << 60) >> chance(60) : 0;
}

static void invent_report(bool largest)
{
    struct snapshot *figures = &report.figures;
    memset(&report, 0, sizeof report);
    options_reset(&report.options);
    report.options.mode = chance(3);
    report.options.remote = chance(5);
    fill_members(process_members, &report, largest);
    fill_members(estimate_members, &report, largest);
    fill_members(limit_members, figures, largest);
    fill_counts(figures->totals, TOTAL_COUNT);
    fill_counts(figures->misses, MISS_COUNT);
    fill_counts(figures->bypasses, BYPASS_COUNT);
    figures->totals[TOTAL_REQUESTS] =
        figures->totals[TOTAL_HITS] + figures->totals[TOTAL_MISSES] + figures->totals[TOTAL_BYPASSES];
    for (size_t i = 0; i < SIZE_CLASSES; i++)
        fill_members(size_members, &figures->sizes[i], largest);
    for (size_t i = 0; i < LAYER_COUNT; i++)
        fill_members(layer_members, &figures->layers[i], largest);
    figures->domain_count = largest ? SNAPSHOT_DOMAINS : chance(4);
    for (size_t i = 0; i < figures->domain_count; i++)
        fill_members(domain_members, &figures->domains[i], largest);
    report.site_count = largest ? REPORT_SITES : chance(3);
    for (struct site *site = report.sites; site < report.sites + report.site_count; site++) {
        fill_members(site_members, site, largest);
        site->depth = largest ? SITE_FRAMES : chance(SITE_FRAMES + 1);
        for (size_t i = 0; i < site->depth; i++)
            fill_members(frame_members, &site->frames[i], largest);
    }
}

UNIT_TEST(any_report_reads_back_as_it_was_written)
{
    for (int i = 0; i < 300; i++) {
        invent_report(i == 0);
        char *written = strdup(as_json(&report));
        EXPECT_MSG(parse(written, &again), "%s", reason);
        EXPECT(memcmp(report.figures.totals, again.figures.totals, sizeof again.figures.totals) == 0);
        EXPECT(strcmp(written, as_json(&again)) == 0);
        EXPECT(check_report_bytes(written, strlen(written)));
        free(written);
    }
}

UNIT_TEST(a_damaged_report_is_refused_with_a_cause_or_stays_text)
{
    static char damaged[65536];
    json_t *fixture = json_load_file(FIXTURE, 0, NULL);
    int accepted = 0, rounds = 2000;
    for (int i = 0; i < rounds; i++) {
        size_t length = json_dumpb(fixture, damaged, sizeof damaged, JSON_COMPACT);
        accepted += check_report_bytes(damaged, mutate(damaged, length, sizeof damaged));
    }
    EXPECT(accepted > rounds / 10 && accepted < rounds - rounds / 10);
}

UNIT_TEST(counters_of_earlier_and_later_releases_do_no_harm)
{
    EXPECT(
        parse("{\"format\": 1, \"later\": [], \"options\": {\"FIMRC_MODE\": \"later\"},"
              "\"totals\": {\"requests\": 3, \"hits\": 2.0, \"misses\": 1, \"bypasses\": 0, \"later\": 7}}",
              &report));
    EXPECT_THAT(report.figures.totals[TOTAL_HITS], ==, 2);
    EXPECT_THAT(report.figures.totals[TOTAL_EVICTIONS], ==, 0);
    EXPECT_THAT(report.options.mode, ==, MODE_CACHE);
}

static void begin_report(uint64_t hits, uint64_t misses, uint64_t bypasses)
{
    report = (struct report){.processes = 1, .figures.domain_count = 1};
    options_reset(&report.options);
    memcpy(report.figures.totals, (uint64_t[]){hits + misses + bypasses, hits, misses, bypasses},
           4 * sizeof hits);
    report.figures.domains[0] = (struct domain_row){
        .cached = true, .pins = true, .hits = hits, .misses = misses, .bypasses = bypasses};
}

UNIT_TEST(a_hit_is_worth_a_miss_of_its_own_size_unless_the_provider_has_a_cache)
{
    begin_report(110, 3, 0);
    report.figures.sizes[0] = (struct size_row){.hits = 100, .misses = 2, .miss_ns = 2000};
    report.figures.sizes[4] = (struct size_row){.hits = 10, .misses = 1, .miss_ns = 50000};
    report.figures.totals[TOTAL_OVERHEAD_NS] = 700;
    report_estimate(&report);
    EXPECT_THAT(report.saved_ns, ==, 100 * 1000 + 10 * 50000);
    EXPECT_THAT(report.cost_ns, ==, 700);
    report.figures.domains[0].own_cache = true;
    report_estimate(&report);
    EXPECT_THAT(report.saved_ns, ==, 0);
}

static const char *first_advice(void)
{
    struct advice advice;
    return advice_next(&report, &(size_t){0}, &advice) ? advice.id : "none";
}

UNIT_TEST(advice_needs_enough_cases_and_a_setting_that_is_not_yet_made)
{
    const uint64_t cases[][2] = {{0, 15}, {100000, 100}, {0, 100}};
    for (size_t i = 0; i < COUNT(cases); i++) {
        begin_report(cases[i][0], 0, cases[i][1]);
        report.figures.bypasses[BYPASS_CUDA_MEMORY] = cases[i][1];
        EXPECT_TEXT(first_advice(), i < 2 ? "none" : "cuda");
    }
    report.options.cuda = true;
    EXPECT_TEXT(first_advice(), "none");
}

UNIT_TEST(advice_on_providers_follows_the_refusal_and_survives_saving)
{
    struct domain_row *domain = &report.figures.domains[0];

    begin_report(0, 0, 100);
    domain->cached = false;
    domain->refusal = REFUSAL_OTHER;
    strcpy(domain->note, "FIMRC_PROVIDERS would not help");
    EXPECT_TEXT(first_advice(), "none");

    /* This is the note as the first release saved it. */
    domain->refusal = REFUSAL_PROVIDERS_OPTION;
    strcpy(domain->note, "left out by FIMRC_PROVIDERS");
    EXPECT_TEXT(first_advice(), "providers");
    EXPECT_MSG(parse(as_json(&report), &report), "%s", reason);
    EXPECT_TEXT(first_advice(), "providers");
}

#include "tests/fuzz/properties.h"

#include "tests/harness/expect.h"
#include "tools/job_html.h"
#include "tools/job_json.h"
#include "tools/job_text.h"
#include "tools/reader.h"

#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool is_plain_text(const struct text *text, bool lines)
{
    for (size_t i = 0; i < text->length; i++) {
        const unsigned char *at = (unsigned char *)text->data + i;
        if ((*at < ' ' && !(lines && *at == '\n')) || *at == 0x7f || (*at == 0xc2 && at[1] < 0xa0))
            return false;
    }
    json_t *utf8 = json_stringn(text->data, text->length);
    bool valid = utf8 != NULL;
    json_decref(utf8);
    return valid && !text->overflowed;
}

bool check_option_value(const struct option_row *row, const char *value)
{
    static struct options defaults, parsed, again;
    static char spelled[OPTION_PATH_SIZE], line[4 * OPTION_PATH_SIZE];
    options_reset(&defaults);
    parsed = again = defaults;
    EXPECT(option_named(option_nearest(value, strlen(value))->name));

    bool accepted = option_parse(row, value, &parsed);
    for (const struct option_row *other = option_table; other < option_table + OPTION_COUNT; other++)
        EXPECT((accepted && other == row) || option_is_default(other, &parsed));

    struct text text = text_over(spelled, sizeof spelled, ESCAPE_NONE);
    option_show(row, &parsed, &text);
    EXPECT(text.length > 0 && !text.overflowed);
    EXPECT(option_parse(row, spelled, &again) && option_equal(row, &parsed, &again));

    text = text_over(line, sizeof line, ESCAPE_TERMINAL);
    text_add(&text, "%.*s", OPTION_PATH_SIZE - 1, value);
    EXPECT(is_plain_text(&text, false));
    return accepted;
}

static struct text written(const struct job *job, void (*write)(const struct job *, struct text *),
                           enum escape escape)
{
    static char output[JOB_OUTPUT_SIZE];
    struct text text = text_over(output, sizeof output, escape);
    write(job, &text);
    EXPECT(is_plain_text(&text, true));
    return text;
}

static void check_tags(const char *page)
{
    static const char known[] =
        " !DOCTYPE html head meta style title body h1 h2 main section div b i p ul li table "
        "tr td th span code ";
    for (const char *at = page; (at = strchr(at, '<')); at++) {
        char tag[16];
        const char *name = at + 1 + (at[1] == '/');
        snprintf(tag, sizeof tag, " %.*s ", (int)strcspn(name, " >"), name);
        EXPECT(strstr(known, tag));
    }
}

bool check_report_bytes(const char *data, size_t length)
{
    static struct report report, again;
    char reason[1024];
    struct text why = text_over(reason, sizeof reason, ESCAPE_TERMINAL);
    bool accepted = report_parse(data, length, &report, &why);
    EXPECT(accepted == (why.length == 0) && is_plain_text(&why, false));
    if (!accepted)
        return false;

    struct job *job = job_new();
    job_add(job, &report, "one");
    job_add(job, &report, "two");
    job_finish(job);
    written(job, job_figures_text, ESCAPE_TERMINAL);
    written(job, job_advice_text, ESCAPE_TERMINAL);
    check_tags(written(job, job_html, ESCAPE_HTML).data);
    struct text json = written(job, job_json, ESCAPE_JSON);
    EXPECT(report_parse(json.data, json.length, &again, &why));
    for (enum total i = 0; i < TOTAL_COUNT; i++) {
        uint64_t once = report.figures.totals[i];
        EXPECT(again.figures.totals[i] ==
               (total_rules[i].merge == MERGE_MAX ? once : capped_sum(once, once)));
    }
    EXPECT(strcmp(again.program, report.program) == 0);
    job_free(job);
    return true;
}

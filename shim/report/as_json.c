#include "shim/report/as_json.h"

#include "base/integer.h"
#include "shim/config/option_value.h"
#include "shim/report/advice.h"
#include "shim/report/members.h"

#include <inttypes.h>

/* What precedes the item with this index in a list. */
static const char *comma(size_t index)
{
    return index ? "," : "";
}

static void add_count(uint64_t count, bool may_be_null, struct text *text)
{
    if (may_be_null && count == UINT64_MAX)
        text_add(text, "null");
    else
        text_add(text, "%" PRIu64, min_u64(count, INT64_MAX));
}

static void add_members(const struct member *members, const void *row, struct text *text)
{
    for (const struct member *member = members; member->key; member++) {
        const void *field = (const char *)row + member->offset;
        text_add(text, "%s\"%s\": ", member == members ? "" : ", ", member->key);
        if (member->type == MEMBER_STRING)
            text_add(text, "\"%s\"", (const char *)field);
        else if (member->type == MEMBER_FLAG)
            text_add(text, "%s", *(const bool *)field ? "true" : "false");
        else
            add_count(*(const uint64_t *)field, member->type == MEMBER_LIMIT, text);
    }
}

static void add_object(const char *key, const struct member *members, const void *row, struct text *text)
{
    text_add(text, "\"%s\": {", key);
    add_members(members, row, text);
    text_add(text, "}");
}

static void add_counters(const char *key, const uint64_t *counts, const struct counter_name *names,
                         size_t count, struct text *text)
{
    text_add(text, ",\n  \"%s\": {", key);
    for (size_t i = 0; i < count; i++) {
        text_add(text, "%s\n    \"%s\": ", comma(i), names[i].key);
        add_count(counts[i], false, text);
    }
    text_add(text, "\n  }");
}

static void add_rows(const struct snapshot *figures, struct text *text)
{
    text_add(text, ",\n  \"sizes\": [");
    for (size_t i = 0; i < SIZE_CLASSES; i++) {
        text_add(text, "%s\n    {\"up_to\": ", comma(i));
        add_count(size_class_limit(i), true, text);
        text_add(text, ", ");
        add_members(size_members, &figures->sizes[i], text);
        text_add(text, "}");
    }
    text_add(text, "\n  ],\n  \"domains\": [");
    for (size_t i = 0; i < figures->domain_count; i++) {
        text_add(text, "%s\n    {", comma(i));
        add_members(domain_members, &figures->domains[i], text);
        text_add(text, "}");
    }
    text_add(text, "\n  ],\n  \"layers\": {");
    for (size_t i = 0; i < LAYER_COUNT; i++) {
        text_add(text, "%s\n    ", comma(i));
        add_object(layer_names[i].key, layer_members, &figures->layers[i], text);
    }
    text_add(text, "\n  }");
}

static void add_options(const struct report *report, struct text *text)
{
    text_add(text, ",\n  \"options\": {");
    for (size_t i = 0; i < OPTION_COUNT; i++) {
        text_add(text, "%s\n    \"%s\": \"", comma(i), option_table[i].name);
        option_show(&option_table[i], &report->options, text);
        text_add(text, "\"");
    }
    text_add(text, "\n  },\n  \"options_that_vary\": [");
    for (size_t i = 0, shown = 0; i < OPTION_COUNT; i++)
        if (report->option_varies[i])
            text_add(text, "%s\"%s\"", comma(shown++), option_table[i].name);
    text_add(text, "]");
}

static void add_sites(const struct report *report, struct text *text)
{
    text_add(text, ",\n  \"sites\": [");
    for (size_t i = 0; i < report->site_count; i++) {
        const struct site *site = &report->sites[i];
        text_add(text, "%s\n    {", comma(i));
        add_members(site_members, site, text);
        text_add(text, ", \"frames\": [");
        for (size_t depth = 0; depth < site->depth; depth++) {
            text_add(text, "%s\n      {", comma(depth));
            add_members(frame_members, &site->frames[depth], text);
            text_add(text, "}");
        }
        text_add(text, "]}");
    }
    text_add(text, "\n  ]");
}

static void add_advice(const struct report *report, struct text *text)
{
    struct advice advice;
    text_add(text, ",\n  \"advice\": [");
    for (size_t cursor = 0, shown = 0; advice_next(report, &cursor, &advice); shown++) {
        text_add(text, "%s\n    {\"id\": \"%s\", ", comma(shown), advice.id);
        if (advice.variable)
            text_add(text, "\"variable\": \"%s\", \"value\": \"%s\", ", advice.variable, advice.value.s);
        text_add(text, "\"text\": \"%s\"}", advice.text);
    }
    text_add(text, "\n  ]");
}

void report_json_members(const struct report *report, struct text *text)
{
    const struct snapshot *figures = &report->figures;
    text_add(text, "  \"format\": %d,\n  \"version\": \"%s\",\n  ", REPORT_FORMAT, FIMRC_VERSION);
    if (figures->libfabric_version)
        text_add(text, "\"libfabric\": \"%u.%u\",\n  ", figures->libfabric_version >> 16,
                 figures->libfabric_version & 0xffff);
    add_members(process_members, report, text);
    add_counters("totals", figures->totals, total_names, TOTAL_COUNT, text);
    add_counters("misses", figures->misses, miss_names, MISS_COUNT, text);
    add_counters("bypasses", figures->bypasses, bypass_names, BYPASS_COUNT, text);
    text_add(text, ",\n  ");
    add_object("estimate", estimate_members, report, text);
    text_add(text, ",\n  ");
    add_object("limits", limit_members, figures, text);
    add_rows(figures, text);
    add_options(report, text);
    add_sites(report, text);
    add_advice(report, text);
}

void report_json(const struct report *report, struct text *text)
{
    text_add(text, "{\n");
    report_json_members(report, text);
    text_add(text, "\n}\n");
}

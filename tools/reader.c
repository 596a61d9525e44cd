#include "tools/reader.h"

#include "shim/quantity.h"

#include <errno.h>
#include <jansson.h>
#include <stdio.h>
#include <string.h>

static bool broken(struct text *why, const char *key, const char *expected)
{
    text_add(why, "is broken: \"%s\" must be %s", key, expected);
    return false;
}

/* Tools such as jq may write a whole number as 1e+17 or 10.0. */
static bool as_count(const json_t *value, uint64_t *count)
{
    double real = json_real_value(value);
    if (json_is_integer(value) && json_integer_value(value) >= 0)
        *count = (uint64_t)json_integer_value(value);
    else if (json_is_real(value) && real >= 0 && real < 0x1p63 && real == (double)(uint64_t)real)
        *count = (uint64_t)real;
    else
        return false;
    return true;
}

/* A name that is too long loses whole characters. */
static void copy_name(char *field, size_t size, const char *name)
{
    size_t length = strnlen(name, size - 1);
    while (length && (name[length] & 0xc0) == 0x80)
        length--;
    memcpy(field, name, length);
    field[length] = '\0';
}

static bool read_member(const json_t *value, const struct member *member, void *field, struct text *why)
{
    if (member->type == MEMBER_STRING) {
        if (!json_is_string(value))
            return broken(why, member->key, "a string");
        copy_name(field, member->size, json_string_value(value));
    } else if (member->type == MEMBER_FLAG) {
        if (!json_is_boolean(value))
            return broken(why, member->key, "true or false");
        *(bool *)field = json_is_true(value);
    } else if (member->type == MEMBER_LIMIT && json_is_null(value)) {
        *(uint64_t *)field = UINT64_MAX;
    } else if (!as_count(value, field)) {
        return broken(why, member->key, "a whole number of 0 or more");
    }
    return true;
}

static bool is_object(const json_t *object, const char *key, struct text *why)
{
    return !object || json_is_object(object) || broken(why, key, "an object");
}

static bool read_members(const json_t *object, const char *key, const struct member *member, void *row,
                         struct text *why)
{
    for (; member->key; member++) {
        const json_t *value = json_object_get(object, member->key);
        if (value && !read_member(value, member, (char *)row + member->offset, why))
            return false;
    }
    return is_object(object, key, why);
}

static bool read_object(const json_t *parent, const char *key, const struct member *members, void *row,
                        struct text *why)
{
    return read_members(json_object_get(parent, key), key, members, row, why);
}

struct rows {
    const char *key;
    const struct member *members;
    size_t size, most;
};

static bool read_rows(const json_t *parent, struct rows rows, void *first, uint32_t *count, struct text *why)
{
    const json_t *array = json_object_get(parent, rows.key);
    for (*count = 0; *count < json_array_size(array) && *count < rows.most; ++*count) {
        const json_t *row = json_array_get(array, *count);
        if (!json_is_object(row))
            return broken(why, rows.key, "a list of objects");
        if (!read_members(row, rows.key, rows.members, (char *)first + *count * rows.size, why))
            return false;
    }
    return !array || json_is_array(array) || broken(why, rows.key, "a list");
}

static bool read_counters(const json_t *root, const char *key, const struct counter_name *names, size_t count,
                          uint64_t *counts, struct text *why)
{
    const json_t *object = json_object_get(root, key);
    for (size_t i = 0; i < count; i++) {
        const json_t *value = json_object_get(object, names[i].key);
        if (value && !read_member(value, &(struct member){.key = names[i].key}, &counts[i], why))
            return false;
    }
    return is_object(object, key, why);
}

static bool read_figures(const json_t *root, struct snapshot *figures, struct text *why)
{
    const struct rows sizes = {"sizes", size_members, sizeof *figures->sizes, SIZE_CLASSES};
    const struct rows domains = {"domains", domain_members, sizeof *figures->domains, SNAPSHOT_DOMAINS};
    const json_t *layers = json_object_get(root, "layers");
    for (size_t i = 0; i < LAYER_COUNT; i++)
        if (!read_object(layers, layer_names[i].key, layer_members, &figures->layers[i], why))
            return false;

    uint32_t size_count;
    figures->max_bytes = figures->max_regions = figures->memlock_limit = UINT64_MAX;
    return is_object(layers, "layers", why) &&
           read_counters(root, "totals", total_names, TOTAL_COUNT, figures->totals, why) &&
           read_counters(root, "misses", miss_names, MISS_COUNT, figures->misses, why) &&
           read_counters(root, "bypasses", bypass_names, BYPASS_COUNT, figures->bypasses, why) &&
           read_object(root, "limits", limit_members, figures, why) &&
           read_rows(root, sizes, figures->sizes, &size_count, why) &&
           read_rows(root, domains, figures->domains, &figures->domain_count, why);
}

static bool read_sites(const json_t *root, struct report *report, struct text *why)
{
    const struct rows sites = {"sites", site_members, sizeof(struct site), REPORT_SITES};
    const struct rows frames = {"frames", frame_members, sizeof(struct frame), SITE_FRAMES};
    if (!read_rows(root, sites, report->sites, &report->site_count, why))
        return false;
    for (size_t i = 0; i < report->site_count; i++) {
        struct site *site = &report->sites[i];
        if (!read_rows(json_array_get(json_object_get(root, "sites"), i), frames, site->frames, &site->depth,
                       why))
            return false;
    }
    return true;
}

/* A value that only a later release knows is left at its default. */
static bool read_options(const json_t *root, struct report *report, struct text *why)
{
    const json_t *values = json_object_get(root, "options"),
                 *vary = json_object_get(root, "options_that_vary");
    options_reset(&report->options);
    for (size_t i = 0; i < OPTION_COUNT; i++) {
        const json_t *value = json_object_get(values, option_table[i].name);
        if (value && !json_is_string(value))
            return broken(why, option_table[i].name, "a string");
        if (value)
            option_parse(&option_table[i], json_string_value(value), &report->options);
    }
    for (size_t i = 0; i < json_array_size(vary); i++) {
        const char *name = json_string_value(json_array_get(vary, i));
        const struct option_row *row = name ? option_named(name) : NULL;
        if (row)
            report->option_varies[row - option_table] = true;
    }
    return is_object(values, "options", why);
}

static void read_libfabric(const json_t *root, struct snapshot *figures)
{
    const char *version = json_string_value(json_object_get(root, "libfabric"));
    char *rest;
    unsigned long major = strtoul(version ? version : "", &rest, 10);
    if (*rest == '.')
        figures->libfabric_version =
            (uint32_t)((major & 0xffff) << 16 | (strtoul(rest + 1, NULL, 10) & 0xffff));
}

static bool is_ours(const json_t *root, struct text *why)
{
    uint64_t format = 0;
    const json_t *totals = json_object_get(root, "totals");
    if (as_count(json_object_get(root, "format"), &format) && format > REPORT_FORMAT) {
        text_add(why, "has format %s, which is newer than this fimrc reads (%d): use a later fimrc",
                 count_words(format).s, REPORT_FORMAT);
        return false;
    }
    if (!format || !totals) {
        text_add(why, "is not a fimrc report: it has no %s", format ? "\"totals\"" : "\"format\" number");
        return false;
    }
    for (size_t i = TOTAL_REQUESTS; i <= TOTAL_BYPASSES; i++)
        if (!json_object_get(totals, total_names[i].key))
            return broken(why, total_names[i].key, "among the totals");
    return true;
}

static bool adds_up(const struct report *report, struct text *why)
{
    const uint64_t *totals = report->figures.totals;
    if (totals[TOTAL_REQUESTS] !=
        capped_sum(totals[TOTAL_HITS], capped_sum(totals[TOTAL_MISSES], totals[TOTAL_BYPASSES])))
        return broken(why, "requests", "the sum of hits, misses and bypasses");
    return report->processes > 0 || broken(why, "processes", "1 or more");
}

static bool read_report(const json_t *root, struct report *report, struct text *why)
{
    *report = (struct report){.program = "?", .host = "?", .rank = NO_RANK, .processes = 1, .final = true};
    read_libfabric(root, &report->figures);
    return is_ours(root, why) && read_members(root, "", process_members, report, why) &&
           read_figures(root, &report->figures, why) && read_options(root, report, why) &&
           read_object(root, "estimate", estimate_members, report, why) && read_sites(root, report, why) &&
           adds_up(report, why);
}

static bool begins(const char *data, size_t length, const char *start)
{
    return length >= strlen(start) && memcmp(data, start, strlen(start)) == 0;
}

static const char *evident_fault(const char *data, size_t length)
{
    if (length == 0)
        return "is empty";
    if (length > LARGEST_REPORT)
        return "is too large for a report: the limit is 1 MiB";
    if (begins(data, length, "fimrc: "))
        return "is a text report: only JSON can be merged, so end FIMRC_STATS in .json";
    if (begins(data, length, "\xff\xfe") || begins(data, length, "\xfe\xff"))
        return "is in UTF-16: save it as UTF-8";
    if (begins(data, length, "\x1f\x8b"))
        return "is compressed: unpack it first";
    return NULL;
}

bool report_parse(const char *data, size_t length, struct report *report, struct text *why)
{
    const char *fault = evident_fault(data, length);
    if (fault) {
        text_add(why, "%s", fault);
        return false;
    }
    size_t mark = begins(data, length, "\xef\xbb\xbf") ? 3 : 0;
    json_error_t error;
    json_t *root = json_loadb(data + mark, length - mark, JSON_REJECT_DUPLICATES, &error);
    if (!root) {
        bool cut = json_error_code(&error) == json_error_premature_end_of_input;
        text_add(why, "is %s: line %d: %s", cut ? "cut short" : "not valid JSON", error.line, error.text);
        return false;
    }
    bool good = read_report(root, report, why);
    json_decref(root);
    return good;
}

bool report_load(const char *path, struct report *report, struct text *why)
{
    static char data[LARGEST_REPORT + 1];
    FILE *file = fopen(path, "re");
    size_t length = file ? fread(data, 1, sizeof data, file) : 0;
    bool failed = !file || ferror(file);
    if (failed)
        text_add(why, "cannot be read: %s", strerror(errno));
    if (file)
        fclose(file);
    return !failed && report_parse(data, length, report, why);
}

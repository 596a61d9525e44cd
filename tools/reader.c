#include "tools/reader.h"

#include "shim/config/option_value.h"
#include "shim/config/quantity.h"
#include "shim/report/members.h"

#include <errno.h>
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Says what is wrong with a key, and returns false for the caller to pass on. */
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

/* A name that is too long is cut between UTF-8 characters. */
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

static bool is_object_or_absent(const json_t *object, const char *key, struct text *why)
{
    if (object && !json_is_object(object))
        return broken(why, key, "an object");
    return true;
}

static bool read_members(const json_t *object, const char *key, const struct member *member, void *row,
                         struct text *why)
{
    for (; member->key; member++) {
        const json_t *value = json_object_get(object, member->key);
        if (value && !read_member(value, member, (char *)row + member->offset, why))
            return false;
    }
    return is_object_or_absent(object, key, why);
}

static bool read_object(const json_t *parent, const char *key, const struct member *members, void *row,
                        struct text *why)
{
    return read_members(json_object_get(parent, key), key, members, row, why);
}

/* Describes a JSON list of objects, and the array of structs into which it is read. */
struct rows {
    const char *key;
    const struct member *members;
    size_t size; /* Of one struct. */
    size_t most; /* Any further objects are ignored. */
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
    if (array && !json_is_array(array))
        return broken(why, rows.key, "a list");
    return true;
}

static bool read_counters(const json_t *root, const char *key, const struct counter_name *names, size_t count,
                          uint64_t *counts, struct text *why)
{
    const json_t *object = json_object_get(root, key);
    for (size_t i = 0; i < count; i++) {
        const json_t *value = json_object_get(object, names[i].key);
        const struct member member = {.key = names[i].key, .type = MEMBER_COUNT};
        if (value && !read_member(value, &member, &counts[i], why))
            return false;
    }
    return is_object_or_absent(object, key, why);
}

/* Format 1 has no key for a domain's refusal, and records it as the note. */
static enum domain_refusal refusal_of(const struct domain_row *domain)
{
    if (!domain->note[0])
        return REFUSAL_NONE;
    if (strcmp(domain->note, PROVIDERS_OPTION_NOTE) == 0)
        return REFUSAL_PROVIDERS_OPTION;
    return REFUSAL_OTHER;
}

static bool read_domains(const json_t *root, struct snapshot *figures, struct text *why)
{
    const struct rows domains = {"domains", domain_members, sizeof *figures->domains, SNAPSHOT_DOMAINS};

    if (!read_rows(root, domains, figures->domains, &figures->domain_count, why))
        return false;
    for (size_t i = 0; i < figures->domain_count; i++)
        figures->domains[i].refusal = refusal_of(&figures->domains[i]);
    return true;
}

static bool read_figures(const json_t *root, struct snapshot *figures, struct text *why)
{
    const struct rows sizes = {"sizes", size_members, sizeof *figures->sizes, SIZE_CLASSES};
    const json_t *layers = json_object_get(root, "layers");
    for (size_t i = 0; i < LAYER_COUNT; i++)
        if (!read_object(layers, layer_names[i].key, layer_members, &figures->layers[i], why))
            return false;

    uint32_t size_count;
    figures->max_bytes = figures->max_regions = figures->memlock_limit = UINT64_MAX;
    return is_object_or_absent(layers, "layers", why) &&
           read_counters(root, "totals", total_names, TOTAL_COUNT, figures->totals, why) &&
           read_counters(root, "misses", miss_names, MISS_COUNT, figures->misses, why) &&
           read_counters(root, "bypasses", bypass_names, BYPASS_COUNT, figures->bypasses, why) &&
           read_object(root, "limits", limit_members, figures, why) &&
           read_rows(root, sizes, figures->sizes, &size_count, why) && read_domains(root, figures, why);
}

static bool read_sites(const json_t *root, struct report *report, struct text *why)
{
    const struct rows sites = {"sites", site_members, sizeof(struct site), REPORT_SITES};
    const struct rows frames = {"frames", frame_members, sizeof(struct frame), SITE_FRAMES};
    if (!read_rows(root, sites, report->sites, &report->site_count, why))
        return false;
    for (size_t i = 0; i < report->site_count; i++) {
        struct site *site = &report->sites[i];
        const json_t *object = json_array_get(json_object_get(root, "sites"), i);
        if (!read_rows(object, frames, site->frames, &site->depth, why))
            return false;
    }
    return true;
}

/* A value that only a later release knows is left at its default. */
static bool read_options(const json_t *root, struct report *report, struct text *why)
{
    const json_t *values = json_object_get(root, "options");
    const json_t *vary = json_object_get(root, "options_that_vary");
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
    return is_object_or_absent(values, "options", why);
}

static void read_libfabric(const json_t *root, struct snapshot *figures)
{
    const char *version = json_string_value(json_object_get(root, "libfabric"));
    char *rest;

    if (!version)
        return;

    const uint32_t major = strtoul(version, &rest, 10) & 0xffff;
    if (*rest != '.')
        return;

    const uint32_t minor = strtoul(rest + 1, NULL, 10) & 0xffff;
    figures->libfabric_version = major << 16 | minor;
}

static bool has_known_format(const json_t *root, struct text *why)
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
        sum_of_outcomes(totals[TOTAL_HITS], totals[TOTAL_MISSES], totals[TOTAL_BYPASSES]))
        return broken(why, "requests", "the sum of hits, misses and bypasses");
    if (report->processes == 0)
        return broken(why, "processes", "1 or more");
    return true;
}

static bool read_report(const json_t *root, struct report *report, struct text *why)
{
    *report = (struct report){.program = "?", .host = "?", .rank = NO_RANK, .processes = 1, .final = true};
    read_libfabric(root, &report->figures);
    return has_known_format(root, why) && read_members(root, "", process_members, report, why) &&
           read_figures(root, &report->figures, why) && read_options(root, report, why) &&
           read_object(root, "estimate", estimate_members, report, why) && read_sites(root, report, why) &&
           adds_up(report, why);
}

static bool begins(const char *data, size_t length, const char *start)
{
    return length >= strlen(start) && memcmp(data, start, strlen(start)) == 0;
}

/* Recognises the common ways to be given the wrong file, by its size or its first bytes. */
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
    size_t byte_order_mark = begins(data, length, "\xef\xbb\xbf") ? 3 : 0;
    json_error_t error;
    json_t *root =
        json_loadb(data + byte_order_mark, length - byte_order_mark, JSON_REJECT_DUPLICATES, &error);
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

#include "shim/report/as_text.h"

#include "shim/config/option_value.h"
#include "shim/report/advice.h"

#include <inttypes.h>
#include <string.h>

enum { WIDTH = 100 };

static size_t column(const struct text *text)
{
    const char *newline = memrchr(text->data, '\n', text->length);
    return newline ? (size_t)(text->data + text->length - newline - 1) : text->length;
}

static void label(struct text *text, const char *name)
{
    text_add(text, "\n  %-*s", REPORT_MARGIN - 2, name);
}

/* If what follows the space at this offset passes the right edge, moves it to a line of its own. */
static void wrap_at(struct text *text, size_t space)
{
    if (column(text) <= WIDTH || text->overflowed || text->data[space] != ' ')
        return;
    size_t moved = text->length - space - 1;
    text_add(text, "%*s", REPORT_MARGIN, "");
    if (text->overflowed)
        return;
    memmove(text->data + space + 1 + REPORT_MARGIN, text->data + space + 1, moved);
    memset(text->data + space + 1, ' ', REPORT_MARGIN);
    text->data[space] = '\n';
}

/* Begins an item of a list. Returns the offset to give to wrap_at() once the item is written. */
static size_t next_item(struct text *text, bool *first)
{
    if (*first) {
        *first = false;
        return 0; /* No space is there, so the first item never wraps. */
    }

    const size_t space = text->length + 1;
    text_add(text, ", ");
    return space;
}

void report_title(const struct report *report, struct text *text)
{
    if (report->processes > 1) {
        text_add(text, "%s, %" PRIu64 " processes", report->program, report->processes);
    } else {
        text_add(text, "%s, ", report->program);
        if (report->rank != NO_RANK)
            text_add(text, "rank %" PRIu64 ", ", report->rank);
        text_add(text, "pid %" PRIu64 " on %s", report->pid, report->host);
    }
    text_add(text, ", %s%s", time_words(report->elapsed_ns).s, report->final ? "" : " so far");
    if (report->options.mode == MODE_OBSERVE)
        text_add(text, " (observed: what caching would have done)");
}

static void add_measured_saving(const struct report *report, struct text *text)
{
    if (report->saved_ns >= report->cost_ns)
        text_add(text, ", and saved about %s", time_words(report->saved_ns - report->cost_ns).s);
    else
        text_add(text, ", and cost about %s", time_words(report->cost_ns - report->saved_ns).s);
    if (report->processes > 1)
        text_add(text, " over all processes");
}

/*
 * A time appears only where the calls that it stands for were timed, which is in observe mode. Otherwise all
 * that is known is the cost of a miss, and a first registration can take many times as long as a repeated
 * one.
 */
void report_saving(const struct report *report, struct text *text)
{
    const bool observing = report->options.mode == MODE_OBSERVE;
    const uint64_t hits = report->figures.totals[TOTAL_HITS];
    const char *plural = hits == 1 ? "" : "s";

    if (hits == 0) {
        text_add(text, "no registration %s spared", observing ? "would have been" : "was");
    } else if (!report_pins(report)) {
        text_add(text, "no time to save, since this provider pins nothing");
    } else if (report_has_own_cache(report)) {
        text_add(text, "%" PRIu64 " hit%s, which the provider's own cache might have had too", hits, plural);
    } else if (observing) {
        text_add(text, "caching would have spared %" PRIu64 " real registration%s", hits, plural);
        add_measured_saving(report, text);
    } else {
        text_add(text, "spared %" PRIu64 " real registration%s; observe mode measures their time", hits,
                 plural);
    }
}

void total_text(enum total total, uint64_t value, struct text *text)
{
    switch (total_rules[total].unit) {
    case UNIT_COUNT:
        text_add(text, "%" PRIu64, value);
        break;
    case UNIT_BYTES:
        text_add(text, "%s", size_words(value).s);
        break;
    case UNIT_NS:
        text_add(text, "%s", time_words(value).s);
        break;
    }
}

void size_class_text(size_t size_class, struct text *text)
{
    if (size_class == SIZE_CLASSES - 1)
        text_add(text, "over %s", size_words(size_class_limit(size_class - 1)).s);
    else
        text_add(text, "up to %s", size_words(size_class_limit(size_class)).s);
}

void domain_text(const struct domain_row *domain, struct text *text)
{
    if (domain->cached)
        text_add(text, "cached");
    else
        text_add(text, "%s", domain->guarded ? "guarded" : "not cached");
    if (domain->note[0])
        text_add(text, " (%s)", domain->note);
    if (domain->cached && domain->own_cache)
        text_add(text, " in place of its own cache");
    if (domain->cached && domain->guarded)
        text_add(text, ", and its internal cache is guarded");
    if (domain->why_not_guarded[0])
        text_add(text, ", and its own cache is left alone (%s)", domain->why_not_guarded);
}

void frame_text(const struct frame *frame, struct text *text)
{
    const char *slash = strrchr(frame->module, '/');
    if (frame->function[0])
        text_add(text, "%s ", frame->function);
    if (frame->source[0])
        text_add(text, "at %s ", frame->source);
    text_add(text, "(%s+0x%" PRIx64 ")", slash ? slash + 1 : frame->module, frame->offset);
}

static void add_outcome(const struct report *report, enum total total, struct text *text)
{
    const uint64_t *totals = report->figures.totals;
    int digits = (int)strlen(count_words(totals[TOTAL_REQUESTS]).s);
    label(text, total_names[total].words);
    text_add(text, "%*" PRIu64, digits, totals[total]);
    if (total != TOTAL_REQUESTS && totals[total])
        text_add(text, " %6s", share_words(totals[total], totals[TOTAL_REQUESTS]).s);
}

static void add_reasons(const uint64_t *counts, const struct counter_name *names, size_t count,
                        struct text *text)
{
    uint64_t shown = 0;
    bool first = true;
    for (size_t i = 0; next_reason(counts, count, &shown, &i);) {
        if (first)
            text_add(text, "  ");
        size_t space = next_item(text, &first);
        text_add(text, "%s %" PRIu64, names[i].words, counts[i]);
        wrap_at(text, space);
    }
}

enum totals_line { LINE_TIME, LINE_EVENTS };

static bool is_listed(enum total total, uint64_t value, enum totals_line line)
{
    const struct total_rules *rules = &total_rules[total];
    const enum totals_line its_line = rules->unit == UNIT_NS ? LINE_TIME : LINE_EVENTS;

    if (its_line != line)
        return false;
    return rules->list == LIST_ALWAYS || (rules->list == LIST_IF_NONZERO && value > 0);
}

static void add_totals(const struct report *report, enum totals_line line, struct text *text)
{
    bool first = true;
    for (enum total total = 0; total < TOTAL_COUNT; total++) {
        const uint64_t value = report->figures.totals[total];
        if (!is_listed(total, value, line))
            continue;
        size_t space = next_item(text, &first);
        text_add(text, "%s ", total_names[total].words);
        total_text(total, value, text);
        wrap_at(text, space);
    }
}

static void add_limit(uint64_t limit, struct words in_words, struct text *text)
{
    text_add(text, " (limit %s)", limit == OPTION_UNLIMITED ? "none" : in_words.s);
}

static void add_peak(const struct snapshot *figures, struct text *text)
{
    label(text, "peak idle");
    text_add(text, "bytes %s", size_words(figures->totals[TOTAL_PEAK_IDLE_BYTES]).s);
    add_limit(figures->max_bytes, size_words(figures->max_bytes), text);
    text_add(text, ", regions %" PRIu64, figures->totals[TOTAL_PEAK_IDLE_REGIONS]);
    add_limit(figures->max_regions, count_words(figures->max_regions), text);
}

static void add_sizes(const struct snapshot *figures, struct text *text)
{
    bool first = true;
    for (size_t i = 0; i < SIZE_CLASSES; i++) {
        const struct size_row *size = &figures->sizes[i];
        uint64_t requests = sum_of_outcomes(size->hits, size->misses, size->bypasses);
        if (!requests)
            continue;
        if (first)
            label(text, "sizes");
        size_t space = next_item(text, &first);
        text_add(text, "%" PRIu64 " ", requests);
        size_class_text(i, text);
        text_add(text, " (%s hit)", share_words(size->hits, requests).s);
        wrap_at(text, space);
    }
}

static void add_domains(const struct snapshot *figures, uint32_t rows, struct text *text)
{
    for (uint32_t i = 0; i < figures->domain_count; i++) {
        const struct domain_row *domain = &figures->domains[i];
        label(text, i ? "" : "domains");
        if (i == rows) {
            text_add(text, "and %" PRIu32 " more", figures->domain_count - rows);
            return;
        }
        uint64_t requests = sum_of_outcomes(domain->hits, domain->misses, domain->bypasses);
        text_add(text, "%s %s: ", domain->provider, domain->name);
        domain_text(domain, text);
        if (requests)
            text_add(text, ", %s of %" PRIu64 " hit", share_words(domain->hits, requests).s, requests);
    }
}

static void add_monitor(const struct snapshot *figures, struct text *text)
{
    static const enum total shown[] = {TOTAL_SUBSCRIPTIONS, TOTAL_REFUSED_SUBSCRIPTIONS, TOTAL_STALE_STOPPED};

    if (!figures->totals[TOTAL_SUBSCRIPTIONS] && !figures->totals[TOTAL_REFUSED_SUBSCRIPTIONS])
        return;
    label(text, "monitor");
    for (size_t i = 0; i < COUNT_OF(shown); i++)
        text_add(text, "%s%s %" PRIu64, i ? ", " : "", total_names[shown[i]].words,
                 figures->totals[shown[i]]);
}

static void add_layers(const struct snapshot *figures, struct text *text)
{
    bool first = true;
    label(text, "layers");
    for (size_t i = 0; i < LAYER_COUNT; i++) {
        const struct layer_row *layer = &figures->layers[i];
        size_t space = next_item(text, &first);
        text_add(text, "%s%s", layer->active ? "" : "no ", layer_names[i].words);
        if (layer->note[0])
            text_add(text, " (%s)", layer->note);
        wrap_at(text, space);
    }
}

static void add_options(const struct report *report, struct text *text)
{
    bool first = true;
    label(text, "options");
    for (size_t i = 0; i < OPTION_COUNT; i++) {
        const struct option_row *row = &option_table[i];
        if (row->kind == KIND_DESTINATION || report_option_is_default(report, i))
            continue;
        size_t space = next_item(text, &first);
        text_add(text, "%s=", row->name);
        option_show(row, &report->options, text);
        if (report->option_varies[i])
            text_add(text, " (varies)");
        wrap_at(text, space);
    }
    if (first)
        text_add(text, "the defaults");
}

static void add_sites(const struct report *report, uint32_t rows, struct text *text)
{
    for (uint32_t i = 0; i < report->site_count && i < rows; i++) {
        const struct site *site = &report->sites[i];
        label(text, i ? "" : "sites");
        text_add(text, "%" PRIu64 " %s, %s", site->misses, site->misses == 1 ? "miss" : "misses",
                 time_words(site->ns).s);
        for (uint32_t depth = 0; depth < site->depth && depth < rows; depth++) {
            label(text, "");
            text_add(text, "  %s ", depth ? "from" : "in");
            frame_text(&site->frames[depth], text);
        }
    }
}

/* Advice stays on one line, for grep. */
void report_advice_text(const struct report *report, struct text *text)
{
    struct advice advice;
    for (size_t cursor = 0; advice_next(report, &cursor, &advice);)
        text_add(text, "  %-*s%s\n", REPORT_MARGIN - 2, "advice", advice.text);
}

void report_figures_text(const struct report *report, uint32_t rows, struct text *text)
{
    const struct snapshot *figures = &report->figures;
    text_add(text, "fimrc: ");
    report_title(report, text);
    add_outcome(report, TOTAL_REQUESTS, text);
    add_outcome(report, TOTAL_HITS, text);
    add_outcome(report, TOTAL_MISSES, text);
    add_reasons(figures->misses, miss_names, MISS_COUNT, text);
    add_outcome(report, TOTAL_BYPASSES, text);
    add_reasons(figures->bypasses, bypass_names, BYPASS_COUNT, text);
    if (figures->totals[TOTAL_REQUESTS]) {
        label(text, "result");
        report_saving(report, text);
        label(text, "time");
        add_totals(report, LINE_TIME, text);
        label(text, "events");
        add_totals(report, LINE_EVENTS, text);
        add_peak(figures, text);
    }
    add_sizes(figures, text);
    add_domains(figures, rows, text);
    add_monitor(figures, text);
    add_layers(figures, text);
    add_options(report, text);
    add_sites(report, rows, text);
    text_add(text, "\n");
}

void report_text(const struct report *report, uint32_t rows, struct text *text)
{
    report_figures_text(report, rows, text);
    report_advice_text(report, text);
}

/* The report for people: a label, and beside it items that wrap. */
#include "shim/report/advice.h"

#include <inttypes.h>
#include <string.h>

enum { WIDTH = 100, ENOUGH_SAMPLES = 8 };

static size_t column(const struct text *text)
{
    const char *newline = memrchr(text->data, '\n', text->length);
    return newline ? (size_t)(text->data + text->length - newline - 1) : text->length;
}

static void label(struct text *text, const char *name)
{
    text_add(text, "\n  %-*s", REPORT_MARGIN - 2, name);
}

/* If what was added since `space` passes the right edge, moves it to a line of its own. */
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

/* Returns where to wrap_at() once the item is written. */
static size_t next_item(struct text *text, bool *first)
{
    size_t space = *first ? 0 : text->length + 1;
    text_add(text, "%s", *first ? "" : ", ");
    *first = false;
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

void report_saving(const struct report *report, struct text *text)
{
    bool observing = report->options.mode == MODE_OBSERVE, gained = report->saved_ns >= report->cost_ns;
    uint64_t net = gained ? report->saved_ns - report->cost_ns : report->cost_ns - report->saved_ns;
    uint64_t samples = report->figures.totals[TOTAL_MISSES];
    if (!observing && !report_pins(report)) {
        text_add(text, "no estimate of time saved, since nothing was pinned");
        return;
    }
    text_add(text, "%s%s about %s ", observing ? "caching would have " : "", gained ? "saved" : "cost",
             time_words(net).s);
    if (!observing && gained && net && samples / report->processes < ENOUGH_SAMPLES)
        text_add(text, "(a rough estimate from %" PRIu64 " cold %s; observe mode measures it)", samples,
                 samples == 1 ? "miss" : "misses");
    else
        text_add(text, "(an estimate from measured %s)", observing ? "calls" : "misses");
    if (report->processes > 1)
        text_add(text, ", summed over the processes");
}

void total_text(enum total total, uint64_t value, struct text *text)
{
    const char *unit = strrchr(total_names[total].key, '_');
    if (unit && strcmp(unit, "_ns") == 0)
        text_add(text, "%s", time_words(value).s);
    else if (unit && strcmp(unit, "_bytes") == 0)
        text_add(text, "%s", size_words(value).s);
    else
        text_add(text, "%" PRIu64, value);
}

void size_class_text(size_t size_class, struct text *text)
{
    bool last = size_class + 1 == SIZE_CLASSES;
    text_add(text, "%s %s", last ? "over" : "up to", size_words(size_class_limit(size_class - last)).s);
}

void domain_text(const struct domain_row *domain, struct text *text)
{
    text_add(text, "%s", domain->cached ? "cached" : "not cached");
    if (domain->note[0])
        text_add(text, " (%s)", domain->note);
    if (domain->cached && domain->own_cache)
        text_add(text, " in place of its own cache");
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
        text_add(text, "%s", first ? "  " : "");
        size_t space = next_item(text, &first);
        text_add(text, "%s %" PRIu64, names[i].words, counts[i]);
        wrap_at(text, space);
    }
}

static void add_totals(const struct report *report, bool times, struct text *text)
{
    bool first = true;
    for (enum total total = TOTAL_BYPASSES + 1; total < TOTAL_COUNT; total++) {
        uint64_t value = report->figures.totals[total];
        bool always = total == TOTAL_EVICTIONS || total == TOTAL_INVALIDATIONS || total == TOTAL_REGISTER_NS;
        if ((strstr(total_names[total].key, "_ns") != NULL) != times || total_is_peak(total) ||
            total == TOTAL_WRITABLE_KEYS || (!value && !always))
            continue;
        size_t space = next_item(text, &first);
        text_add(text, "%s ", total_names[total].words);
        total_text(total, value, text);
        wrap_at(text, space);
    }
}

static void add_peak(const struct snapshot *figures, struct text *text)
{
    label(text, "peak idle");
    text_add(text, "bytes %s (limit %s), regions %" PRIu64 " (limit %s)",
             size_words(figures->totals[TOTAL_PEAK_IDLE_BYTES]).s,
             figures->max_bytes == OPTION_UNLIMITED ? "none" : size_words(figures->max_bytes).s,
             figures->totals[TOTAL_PEAK_IDLE_REGIONS],
             figures->max_regions == OPTION_UNLIMITED ? "none" : count_words(figures->max_regions).s);
}

static void add_sizes(const struct snapshot *figures, struct text *text)
{
    bool first = true;
    for (size_t i = 0; i < SIZE_CLASSES; i++) {
        const struct size_row *size = &figures->sizes[i];
        uint64_t requests = capped_sum(size->hits, capped_sum(size->misses, size->bypasses));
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
        uint64_t requests = capped_sum(domain->hits, capped_sum(domain->misses, domain->bypasses));
        text_add(text, "%s %s: ", domain->provider, domain->name);
        domain_text(domain, text);
        if (requests)
            text_add(text, ", %s of %" PRIu64 " hit", share_words(domain->hits, requests).s, requests);
    }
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
        if (row->kind == KIND_DESTINATION ||
            (option_equal(row, &report->options, NULL) && !report->option_varies[i]))
            continue;
        size_t space = next_item(text, &first);
        text_add(text, "%s=", row->name);
        option_show(row, &report->options, text);
        text_add(text, "%s", report->option_varies[i] ? " (varies)" : "");
        wrap_at(text, space);
    }
    text_add(text, "%s", first ? "the defaults" : "");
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
        add_totals(report, true, text);
        label(text, "events");
        add_totals(report, false, text);
        add_peak(figures, text);
    }
    add_sizes(figures, text);
    add_domains(figures, rows, text);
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

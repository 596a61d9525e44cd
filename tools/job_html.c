#include "tools/job_html.h"

#include "base/integer.h"
#include "shim/config/option_value.h"
#include "shim/report/advice.h"
#include "shim/report/as_text.h"
#include "tools/job_text.h"

#include <inttypes.h>

enum { CHART_COLUMNS = 128 };
enum outcome { OUTCOME_HIT, OUTCOME_MISS, OUTCOME_BYPASS, OUTCOMES };

static const char *const outcome_classes[OUTCOMES] = {"hits", "misses", "bypasses"};

static const char head[] =
    "<!DOCTYPE html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">\n"
    "<meta name=\"viewport\" content=\"width=device-width,initial-scale=1\">\n"
    "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none';style-src 'unsafe-inline'\">\n"
    "<style>\n"
    ":root{color-scheme:light dark;--page:#f5f6f8;--card:#fff;--ink:#1b2230;--soft:#5a6475;--line:#e1e4ea}\n"
    "@media(prefers-color-scheme:dark){:root{--page:#14171c;--card:#1e232b;--ink:#e8ebf0;--soft:#a0a9b8;"
    "--line:#343b47}}\n"
    "body{font:15px/1.45 system-ui,sans-serif;background:var(--page);color:var(--ink);max-width:70em;"
    "margin:auto;padding:1.5em 1em;overflow-wrap:anywhere}\n"
    "h1{font-size:1.35em;margin:0 0 .8em}h2{font-size:1.05em;margin:0 0 .6em}\n"
    "main{display:grid;grid-template-columns:repeat(auto-fit,minmax(min(26em,100%),1fr));gap:1em}\n"
    "section{background:var(--card);border:1px solid var(--line);border-radius:8px;padding:1em;"
    "overflow-x:auto}\n"
    ".wide{grid-column:1/-1}.soft,th{color:var(--soft);font-weight:400}p{margin:.5em 0 0}\n"
    ".figures{display:flex;flex-wrap:wrap;gap:.5em 3em;margin-bottom:.8em}"
    ".figures b{display:block;font-size:1.7em}\n"
    "table{width:100%;border-collapse:collapse}td,th{padding:.25em .5em .25em 0;text-align:left;"
    "vertical-align:top}tr+tr{border-top:1px solid var(--line)}\n"
    ".n{text-align:right;white-space:nowrap;font-variant-numeric:tabular-nums}"
    ".plot{width:40%;vertical-align:middle}.wide .plot{width:15%}\n"
    ".bar{display:flex;height:.9em}.wide>.bar{height:1.6em}.bar i{min-width:2px}\n"
    ".hits{background:#2b7bd1}.misses{background:#e8930c}.bypasses{background:#8b93a1}\n"
    ".key{display:inline-block;width:.75em;height:.75em;margin-right:.35em}\n"
    ".columns{display:flex;align-items:flex-end;gap:1px;height:9em;border:solid var(--line);"
    "border-width:1px 0}.columns i{flex:1;min-height:2px}\n"
    ".ends{display:flex;justify-content:space-between}ul{margin:0;padding-left:1.2em}li+li{margin-top:.4em}\n"
    "code{font-size:.9em}\n"
    "</style>\n";

static void open_section(struct text *text, const char *title, bool wide)
{
    text_add(text, wide ? "<section class=\"wide\"><h2>%s</h2>\n" : "<section><h2>%s</h2>\n", title);
}

/* Opens an element whose width or height is a share of its parent's. The caller ends the tag. */
static void add_length(struct text *text, const char *class, const char *side, uint64_t part, uint64_t whole)
{
    uint64_t tenths = scaled(1000, min_u64(part, whole), whole);
    text_add(text, "<i class=\"%s\" style=\"%s:%" PRIu64 ".%" PRIu64 "%%\"", class, side, tenths / 10,
             tenths % 10);
}

static void add_bar(struct text *text, const uint64_t counts[OUTCOMES], uint64_t whole)
{
    text_add(text, "<div class=\"bar\">");
    for (size_t i = 0; i < OUTCOMES; i++) {
        if (!counts[i])
            continue;
        add_length(text, outcome_classes[i], "width", counts[i], whole);
        text_add(text, " title=\"%" PRIu64 " %s\"></i>", counts[i], outcome_classes[i]);
    }
    text_add(text, "</div>");
}

/* Ends a row that already has its first cell. */
static void add_plotted_count(struct text *text, const uint64_t counts[OUTCOMES], uint64_t whole)
{
    text_add(text, "</td><td class=\"n\">%" PRIu64 "</td><td class=\"plot\">",
             sum_of_outcomes(counts[OUTCOME_HIT], counts[OUTCOME_MISS], counts[OUTCOME_BYPASS]));
    add_bar(text, counts, whole);
    text_add(text, "</td></tr>\n");
}

static void add_summary(const struct report *report, struct text *text)
{
    const uint64_t *totals = report->figures.totals;
    const uint64_t outcomes[OUTCOMES] = {totals[TOTAL_HITS], totals[TOTAL_MISSES], totals[TOTAL_BYPASSES]};

    text_add(text, "<section class=\"wide\"><div class=\"figures\"><div><b>%" PRIu64 "</b>requests</div>\n",
             totals[TOTAL_REQUESTS]);
    for (size_t i = 0; i < OUTCOMES; i++)
        text_add(text, "<div><b>%s</b><i class=\"key %s\"></i>%" PRIu64 " %s</div>\n",
                 share_words(outcomes[i], totals[TOTAL_REQUESTS]).s, outcome_classes[i], outcomes[i],
                 outcome_classes[i]);
    text_add(text, "<div><b>%s</b>peak idle in one process</div></div>\n",
             size_words(totals[TOTAL_PEAK_IDLE_BYTES]).s);
    add_bar(text, outcomes, totals[TOTAL_REQUESTS]);
    text_add(text, "<p>Result: ");
    report_saving(report, text);
    text_add(text, ".</p></section>\n");
}

static void add_advice(const struct report *report, struct text *text)
{
    struct advice advice;
    size_t shown = 0;
    open_section(text, "Advice", true);
    text_add(text, "<ul>");
    for (size_t cursor = 0; advice_next(report, &cursor, &advice); shown++)
        text_add(text, "<li>%s</li>\n", advice.text);
    if (shown == 0)
        text_add(text, "<li>The figures suggest no change.</li>");
    text_add(text, "</ul></section>\n");
}

static void add_reason_rows(const struct snapshot *figures, enum outcome outcome, const uint64_t *reasons,
                            const struct counter_name *names, size_t reason_count, struct text *text)
{
    const uint64_t real = capped_sum(figures->totals[TOTAL_MISSES], figures->totals[TOTAL_BYPASSES]);
    uint64_t shown = 0;

    for (size_t i = 0; next_reason(reasons, reason_count, &shown, &i);) {
        uint64_t counts[OUTCOMES] = {0};
        counts[outcome] = reasons[i];
        text_add(text, "<tr><td>%s", names[i].words);
        add_plotted_count(text, counts, real);
    }
}

static void add_reasons(const struct snapshot *figures, struct text *text)
{
    open_section(text, "Why requests reached the provider", false);
    text_add(text, "<table>\n");
    add_reason_rows(figures, OUTCOME_MISS, figures->misses, miss_names, MISS_COUNT, text);
    add_reason_rows(figures, OUTCOME_BYPASS, figures->bypasses, bypass_names, BYPASS_COUNT, text);
    text_add(text, "</table></section>\n");
}

static void add_sizes(const struct snapshot *figures, struct text *text)
{
    open_section(text, "Requests by size", false);
    text_add(text, "<table>\n");
    for (size_t i = 0; i < SIZE_CLASSES; i++) {
        const struct size_row *size = &figures->sizes[i];
        if (!size->hits && !size->misses && !size->bypasses)
            continue;
        text_add(text, "<tr><td>");
        size_class_text(i, text);
        add_plotted_count(text, (uint64_t[]){size->hits, size->misses, size->bypasses},
                          figures->totals[TOTAL_REQUESTS]);
    }
    text_add(text, "</table></section>\n");
}

/* A column that stands for several processes shows the lowest hit rate, which is what a reader looks for. */
static void add_column(const struct job *job, size_t first, size_t end, struct text *text)
{
    const struct process *worst = &job->processes[first];
    for (const struct process *process = worst; process < job->processes + end; process++)
        if (process->measures[MEASURE_HIT_RATE] < worst->measures[MEASURE_HIT_RATE])
            worst = process;

    const uint64_t rate = worst->measures[MEASURE_HIT_RATE];
    if (rate == UNMEASURED)
        add_length(text, "bypasses", "height", 0, WHOLE_RATE);
    else
        add_length(text, "hits", "height", rate, WHOLE_RATE);
    text_add(text, " title=\"");
    process_text(worst, text);
    text_add(text, ": %s\"></i>\n", rate == UNMEASURED ? "no requests" : share_words(rate, WHOLE_RATE).s);
}

static void add_processes(const struct job *job, struct text *text)
{
    size_t columns = min_u64(job->count, CHART_COLUMNS);
    open_section(text, "Hit rate of each process, from 0 to 100%", true);
    text_add(text, "<div class=\"columns\" role=\"img\" aria-label=\"Hit rate of each process\">\n");
    for (size_t i = 0; i < columns; i++)
        add_column(job, i * job->count / columns, (i + 1) * job->count / columns, text);
    text_add(text, "</div><div class=\"ends soft\"><span>");
    process_text(&job->processes[0], text);
    text_add(text, "</span><span>%s</span><span>",
             columns < job->count ? "each column is the lowest of its group" : "");
    process_text(&job->processes[job->count - 1], text);
    text_add(text, "</span></div></section>\n");
}

static void add_spread(const struct job *job, struct text *text)
{
    open_section(text, "Spread", false);
    text_add(text, "<table><tr><th></th><th class=\"n\">least</th><th class=\"n\">median</th><th "
                   "class=\"n\">most</th></tr>\n");
    for (enum measure i = 0; i < MEASURE_COUNT; i++)
        text_add(
            text,
            "<tr><td>%s</td><td class=\"n\">%s</td><td class=\"n\">%s</td><td class=\"n\">%s</td></tr>\n",
            measure_table[i].words, measure_words(i, job->spreads[i].least).s,
            measure_words(i, job->spreads[i].median).s, measure_words(i, job->spreads[i].most).s);
    text_add(text, "</table></section>\n");
}

static void add_outliers(const struct job *job, struct text *text)
{
    open_section(text, "Outliers", false);
    text_add(text, "<ul>");
    for (size_t i = 0; i < job->outliers_shown; i++) {
        text_add(text, "<li>");
        outlier_text(job, &job->outliers[i], text);
        text_add(text, "</li>\n");
    }
    text_add(text, "</ul><p class=\"soft\">%zu of %zu processes stand out.</p></section>\n",
             job->outliers_found, job->count);
}

static void add_sites(const struct report *report, struct text *text)
{
    open_section(text, "Call sites behind the most misses", true);
    text_add(text, "<table>\n");
    for (const struct site *site = report->sites; site < report->sites + report->site_count; site++) {
        text_add(text, "<tr><td>");
        for (size_t depth = 0; depth < site->depth; depth++) {
            text_add(text, depth ? "<div class=\"soft\">from <code>" : "<div><code>");
            frame_text(&site->frames[depth], text);
            text_add(text, "</code></div>");
        }
        text_add(text, "</td><td class=\"n\">%s", time_words(site->ns).s);
        add_plotted_count(text, (uint64_t[]){0, site->misses, 0}, report->figures.totals[TOTAL_MISSES]);
    }
    text_add(text, "</table></section>\n");
}

static void add_domains(const struct snapshot *figures, struct text *text)
{
    open_section(text, "Domains", false);
    text_add(text, "<table>\n");
    for (const struct domain_row *row = figures->domains; row < figures->domains + figures->domain_count;
         row++) {
        text_add(text, "<tr><td>%s %s: ", row->provider, row->name);
        domain_text(row, text);
        add_plotted_count(text, (uint64_t[]){row->hits, row->misses, row->bypasses},
                          figures->totals[TOTAL_REQUESTS]);
    }
    text_add(text, "</table></section>\n");
}

static void add_layers(const struct snapshot *figures, struct text *text)
{
    open_section(text, "Layers that watch memory", false);
    text_add(text, "<table>\n");
    for (size_t i = 0; i < LAYER_COUNT; i++)
        text_add(text, "<tr><td>%s</td><td>%s</td><td class=\"soft\">%s</td></tr>\n", layer_names[i].words,
                 figures->layers[i].active ? "at work" : "not at work", figures->layers[i].note);
    text_add(text, "</table></section>\n");
}

static void add_totals(const struct report *report, struct text *text)
{
    open_section(text, "Totals", false);
    text_add(text, "<table>\n");
    for (enum total i = 0; i < TOTAL_COUNT; i++) {
        if (!report->figures.totals[i])
            continue;
        text_add(text, "<tr><td>%s</td><td class=\"n\">", total_names[i].words);
        total_text(i, report->figures.totals[i], text);
        text_add(text, "</td></tr>\n");
    }
    text_add(text, "</table></section>\n");
}

static void add_options(const struct report *report, struct text *text)
{
    open_section(text, "Options", false);
    text_add(text, "<table>\n");
    for (size_t i = 0; i < OPTION_COUNT; i++) {
        bool usual = report_option_is_default(report, i);
        text_add(text, "<tr class=\"%s\"><td><code>%s</code></td><td>", usual ? "soft" : "",
                 option_table[i].name);
        option_show(&option_table[i], &report->options, text);
        text_add(text, "%s</td></tr>\n", report->option_varies[i] ? " (varies)" : "");
    }
    text_add(text, "</table></section>\n");
}

void job_html(const struct job *job, struct text *text)
{
    const struct report *report = &job->sum;
    text_add_raw(text, head, sizeof head - 1);
    text_add(text, "<title>fimrc: %s</title></head><body>\n<h1>fimrc: ", report->program);
    report_title(report, text);
    text_add(text, "</h1><main>\n");
    add_summary(report, text);
    add_advice(report, text);
    add_reasons(&report->figures, text);
    add_sizes(&report->figures, text);
    if (job->count > 1) {
        add_processes(job, text);
        add_spread(job, text);
        add_outliers(job, text);
    }
    if (report->site_count)
        add_sites(report, text);
    add_domains(&report->figures, text);
    add_layers(&report->figures, text);
    add_totals(report, text);
    add_options(report, text);
    text_add(text, "</main></body></html>\n");
}

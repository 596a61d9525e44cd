#include "tools/job_text.h"

#include "shim/report/as_text.h"

#include <inttypes.h>
#include <string.h>

void process_text(const struct process *process, struct text *text)
{
    if (process->rank != NO_RANK)
        text_add(text, "rank %" PRIu64 " on %s", process->rank, process->host);
    else
        text_add(text, "pid %" PRIu64 " on %s", process->pid, process->host);
}

void outlier_text(const struct job *job, const struct outlier *outlier, struct text *text)
{
    enum measure measure = outlier->measure;
    process_text(outlier->process, text);
    text_add(text, ": %s %s against a median of %s (%s)", measure_table[measure].words,
             measure_words(measure, outlier->process->measures[measure]).s,
             measure_words(measure, job->spreads[measure].median).s, basename(outlier->process->file));
}

static void add_spread_text(const struct job *job, struct text *text)
{
    text_add(text, "  %-*s%-20s%10s%10s%10s\n", REPORT_MARGIN - 2, "spread", "", "least", "median", "most");
    for (enum measure i = 0; i < MEASURE_COUNT; i++) {
        const struct spread *spread = &job->spreads[i];
        text_add(text, "%*s%-20s %9s %9s %9s\n", REPORT_MARGIN, "", measure_table[i].words,
                 measure_words(i, spread->least).s, measure_words(i, spread->median).s,
                 measure_words(i, spread->most).s);
    }
    text_add(text, "  %-*s%s", REPORT_MARGIN - 2, "outliers", job->outliers_found ? "" : "none");
    for (size_t i = 0; i < job->outliers_shown; i++) {
        if (i)
            text_add(text, "\n%*s", REPORT_MARGIN, "");
        outlier_text(job, &job->outliers[i], text);
    }
    if (job->outliers_found > job->outliers_shown)
        text_add(text, "\n%*sand %zu more", REPORT_MARGIN, "", job->outliers_found - job->outliers_shown);
    text_add(text, "\n");
}

void job_figures_text(const struct job *job, struct text *text)
{
    report_figures_text(&job->sum, SNAPSHOT_DOMAINS, text);
    if (job->count > 1)
        add_spread_text(job, text);
}

void job_advice_text(const struct job *job, struct text *text)
{
    report_advice_text(&job->sum, text);
}

/* How a job's processes differ, and which stand out. */
#include "tools/command.h"
#include "tools/job.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

const struct counter_name measure_names[MEASURE_COUNT] = {
    [MEASURE_HIT_RATE] = {"hits_per_million", "hit rate"},
    [MEASURE_REQUESTS] = {"requests", "requests"},
    [MEASURE_REAL] = {"real_registrations", "real registrations"},
    [MEASURE_TIME] = {"register_ns", "time registering"},
    [MEASURE_PEAK] = {"peak_idle_bytes", "peak idle bytes"},
};

struct words measure_words(enum measure measure, uint64_t value)
{
    if (measure == MEASURE_HIT_RATE)
        return share_words(value, WHOLE_RATE);
    return measure == MEASURE_TIME   ? time_words(value)
           : measure == MEASURE_PEAK ? size_words(value)
                                     : count_words(value);
}

static int order(uint64_t one, uint64_t other)
{
    return (one > other) - (one < other);
}

static int by_value(const void *one, const void *other)
{
    return order(*(const uint64_t *)one, *(const uint64_t *)other);
}

static int by_rank(const void *one, const void *other)
{
    const struct process *left = one, *right = other;
    return left->rank != right->rank ? order(left->rank, right->rank) : strverscmp(left->file, right->file);
}

static int by_misses(const void *one, const void *other)
{
    return order(((const struct site *)other)->misses, ((const struct site *)one)->misses);
}

/* Of two middle values the median is the better one, so that one of two ranks can stand out. */
static struct spread spread_of(const struct job *job, enum measure measure)
{
    uint64_t *values = must_have(calloc(job->count + 1, sizeof *values));
    size_t count = 0;
    for (size_t i = 0; i < job->count; i++)
        if (job->processes[i].measures[measure] != UNMEASURED)
            values[count++] = job->processes[i].measures[measure];
    qsort(values, count, sizeof *values, by_value);
    size_t last = count ? count - 1 : 0;
    struct spread spread = {values[0], values[(last + (measure == MEASURE_HIT_RATE)) / 2], values[last]};
    free(values);
    return spread;
}

/*
 * 1 or more for an outlier: a hit rate 10 points below the median, or three times the median's real
 * registrations or time, give or take an amount too small to matter.
 */
static double severity(const struct job *job, const struct outlier *outlier)
{
    uint64_t value = outlier->process->measures[outlier->measure];
    double median = (double)job->spreads[outlier->measure].median;
    if (outlier->measure == MEASURE_HIT_RATE)
        return value == UNMEASURED ? 0 : (median - (double)value) / (WHOLE_RATE * 0.1);
    return (double)value / (3 * median + (outlier->measure == MEASURE_TIME ? 1e8 : 100));
}

static void keep_outlier(struct job *job, struct outlier outlier)
{
    size_t at = job->outliers_shown;
    for (; at > 0 && severity(job, &outlier) > severity(job, &job->outliers[at - 1]); at--)
        if (at < MOST_OUTLIERS)
            job->outliers[at] = job->outliers[at - 1];
    if (at < MOST_OUTLIERS)
        job->outliers[at] = outlier;
    job->outliers_shown += job->outliers_shown < MOST_OUTLIERS;
    job->outliers_found++;
}

static void find_outliers(struct job *job)
{
    static const enum measure telling[] = {MEASURE_HIT_RATE, MEASURE_REAL, MEASURE_TIME};
    for (size_t i = 0; i < job->count; i++) {
        for (size_t j = 0; j < sizeof telling / sizeof *telling; j++) {
            struct outlier outlier = {&job->processes[i], telling[j]};
            if (severity(job, &outlier) >= 1) {
                keep_outlier(job, outlier);
                break;
            }
        }
    }
}

void job_finish(struct job *job)
{
    qsort(job->processes, job->count, sizeof *job->processes, by_rank);
    for (enum measure measure = 0; measure < MEASURE_COUNT; measure++)
        job->spreads[measure] = spread_of(job, measure);
    find_outliers(job);

    qsort(job->sites, job->site_count, sizeof *job->sites, by_misses);
    job->sum.site_count = job->site_count < REPORT_SITES ? (uint32_t)job->site_count : REPORT_SITES;
    memcpy(job->sum.sites, job->sites, job->sum.site_count * sizeof *job->sites);
}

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
    text_add(text, ": %s %s against a median of %s (%s)", measure_names[measure].words,
             measure_words(measure, outlier->process->measures[measure]).s,
             measure_words(measure, job->spreads[measure].median).s, basename(outlier->process->file));
}

static void add_spread_text(const struct job *job, struct text *text)
{
    text_add(text, "  %-*s%-20s%10s%10s%10s\n", REPORT_MARGIN - 2, "spread", "", "least", "median", "most");
    for (enum measure i = 0; i < MEASURE_COUNT; i++) {
        const struct spread *spread = &job->spreads[i];
        text_add(text, "%*s%-20s %9s %9s %9s\n", REPORT_MARGIN, "", measure_names[i].words,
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

void job_text(const struct job *job, struct text *text)
{
    report_figures_text(&job->sum, SNAPSHOT_DOMAINS, text);
    if (job->count > 1)
        add_spread_text(job, text);
    report_advice_text(&job->sum, text);
}

void job_json(const struct job *job, struct text *text)
{
    text_add(text, "{\n");
    report_json_members(&job->sum, text);
    text_add(text, ",\n  \"spread\": {");
    for (size_t i = 0; i < MEASURE_COUNT; i++)
        text_add(text,
                 "%s\n    \"%s\": {\"least\": %" PRIu64 ", \"median\": %" PRIu64 ", \"most\": %" PRIu64 "}",
                 i ? "," : "", measure_names[i].key, job->spreads[i].least, job->spreads[i].median,
                 job->spreads[i].most);
    text_add(text, "\n  },\n  \"outliers_found\": %zu,\n  \"outliers\": [", job->outliers_found);
    for (size_t i = 0; i < job->outliers_shown; i++) {
        const struct process *process = job->outliers[i].process;
        enum measure measure = job->outliers[i].measure;
        text_add(text, "%s\n    {\"file\": \"%s\", \"host\": \"%s\", \"pid\": %" PRIu64 ", \"rank\": %s, ",
                 i ? "," : "", process->file, process->host, process->pid,
                 process->rank == NO_RANK ? "null" : count_words(process->rank).s);
        text_add(text, "\"measure\": \"%s\", \"value\": %" PRIu64 "}", measure_names[measure].key,
                 process->measures[measure]);
    }
    text_add(text, "\n  ]\n}\n");
}

#include "tools/job.h"

#include "base/integer.h"
#include "tools/command.h"
#include "tools/merge.h"

#include <stdlib.h>
#include <string.h>

/* Once there are this many different sites, a new one can only take the place of one with fewer misses. */
enum { MOST_SITES = 512 };

struct job *job_new(void)
{
    struct job *job = must_have(calloc(1, sizeof *job));
    job->sites = must_have(malloc(MOST_SITES * sizeof *job->sites));
    return job;
}

void job_free(struct job *job)
{
    for (size_t i = 0; i < job->count; i++) {
        free(job->processes[i].file);
        free(job->processes[i].host);
    }
    free(job->processes);
    free(job->sites);
    free(job);
}

static void add_site(struct job *job, const struct site *site)
{
    struct site *smallest = job->sites;

    for (struct site *known = job->sites; known < job->sites + job->site_count; known++) {
        if (merge_site(known, site))
            return;
        if (known->misses < smallest->misses)
            smallest = known;
    }
    if (job->site_count < MOST_SITES)
        job->sites[job->site_count++] = *site;
    else if (site->misses > smallest->misses)
        *smallest = *site;
}

static void add_process(struct job *job, const struct report *report, const char *file)
{
    if (job->count == job->capacity) {
        job->capacity = job->capacity * 2 + 16;
        job->processes = must_have(reallocarray(job->processes, job->capacity, sizeof *job->processes));
    }

    struct process *process = &job->processes[job->count++];
    process->file = must_have(strdup(file));
    process->host = must_have(strdup(report->host));
    process->rank = report->rank;
    process->pid = report->pid;
    measure_report(report, process->measures);
}

void job_add(struct job *job, const struct report *report, const char *file)
{
    if (job->count == 0)
        job->sum = *report;
    else
        merge_report(&job->sum, report);
    for (size_t i = 0; i < report->site_count; i++)
        add_site(job, &report->sites[i]);
    add_process(job, report, file);
}

static int compare(uint64_t one, uint64_t other)
{
    if (one == other)
        return 0;
    return one < other ? -1 : 1;
}

static int by_value(const void *one, const void *other)
{
    return compare(*(const uint64_t *)one, *(const uint64_t *)other);
}

static int by_rank(const void *one, const void *other)
{
    const struct process *left = one, *right = other;

    if (left->rank != right->rank)
        return compare(left->rank, right->rank);
    return strverscmp(left->file, right->file);
}

static int by_most_misses(const void *one, const void *other)
{
    const struct site *left = one, *right = other;

    return compare(right->misses, left->misses);
}

static struct spread spread_of(const struct job *job, enum measure measure)
{
    uint64_t *values = must_have(calloc(job->count + 1, sizeof *values));
    size_t count = 0;

    for (size_t i = 0; i < job->count; i++)
        if (job->processes[i].measures[measure] != UNMEASURED)
            values[count++] = job->processes[i].measures[measure];
    qsort(values, count, sizeof *values, by_value);

    /* Of two middle values the median is the better one, so that one of two ranks can be an outlier. */
    const bool higher_is_better = measure_table[measure].outlier == OUTLIER_IF_LOW;
    const size_t last = count ? count - 1 : 0;
    const size_t middle = higher_is_better ? (last + 1) / 2 : last / 2;
    const struct spread spread = {.least = values[0], .median = values[middle], .most = values[last]};
    free(values);
    return spread;
}

/* How far a process is from the median by one measure. A severity of 1 or more makes it an outlier. */
static double severity(const struct job *job, const struct outlier *outlier)
{
    const struct measure_row *row = &measure_table[outlier->measure];
    const uint64_t value = outlier->process->measures[outlier->measure];
    const double median = (double)job->spreads[outlier->measure].median;

    if (row->outlier == OUTLIER_NEVER || value == UNMEASURED)
        return 0;
    if (row->outlier == OUTLIER_IF_LOW)
        return (median - (double)value) / row->margin;
    return (double)value / (3 * median + row->margin);
}

/* Inserts the outlier in order of severity. Once the list is full, the mildest falls off its end. */
static void keep_outlier(struct job *job, struct outlier outlier)
{
    size_t at = job->outliers_shown;

    while (at > 0 && severity(job, &outlier) > severity(job, &job->outliers[at - 1])) {
        if (at < MOST_OUTLIERS)
            job->outliers[at] = job->outliers[at - 1];
        at--;
    }
    if (at < MOST_OUTLIERS)
        job->outliers[at] = outlier;
    if (job->outliers_shown < MOST_OUTLIERS)
        job->outliers_shown++;
    job->outliers_found++;
}

/* A process is listed once, under the first measure that makes it an outlier. */
static void find_outliers(struct job *job)
{
    for (size_t i = 0; i < job->count; i++) {
        for (enum measure measure = 0; measure < MEASURE_COUNT; measure++) {
            const struct outlier outlier = {&job->processes[i], measure};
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

    qsort(job->sites, job->site_count, sizeof *job->sites, by_most_misses);
    job->sum.site_count = (uint32_t)min_u64(job->site_count, REPORT_SITES);
    memcpy(job->sum.sites, job->sites, job->sum.site_count * sizeof *job->sites);
}

/* Adds one report to a job. */
#include "tools/command.h"
#include "tools/job.h"

#include <stdlib.h>
#include <string.h>

/* Once there are this many different sites, a new one can only take the place of a smaller one. */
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

static void keep_larger(uint64_t *kept, uint64_t value)
{
    *kept = value > *kept ? value : *kept;
}

static void add_counts(const struct member *member, void *sum, const void *row)
{
    for (; member->key; member++) {
        if (member->type != MEMBER_COUNT)
            continue;
        uint64_t *count = (void *)((char *)sum + member->offset);
        *count = capped_sum(*count, *(const uint64_t *)(const void *)((const char *)row + member->offset));
    }
}

static bool alike_but_for_counts(const struct member *member, const void *one, const void *other)
{
    for (; member->key; member++) {
        const char *left = (const char *)one + member->offset, *right = (const char *)other + member->offset;
        if (member->type == MEMBER_STRING ? strcmp(left, right) != 0
                                          : member->type == MEMBER_FLAG && *left != *right)
            return false;
    }
    return true;
}

static void add_domain(struct snapshot *sum, const struct domain_row *domain)
{
    uint32_t i = 0;
    while (i < sum->domain_count && !alike_but_for_counts(domain_members, &sum->domains[i], domain))
        i++;
    if (i == SNAPSHOT_DOMAINS) {
        struct domain_row *rest = &sum->domains[--i];
        text_copy(rest->provider, sizeof rest->provider, "all");
        text_copy(rest->name, sizeof rest->name, "others");
    }
    if (i == sum->domain_count)
        sum->domains[sum->domain_count++] = *domain;
    else
        add_counts(domain_members, &sum->domains[i], domain);
}

static void add_figures(struct snapshot *sum, const struct snapshot *figures)
{
    for (enum total i = 0; i < TOTAL_COUNT; i++) {
        if (total_is_peak(i))
            keep_larger(&sum->totals[i], figures->totals[i]);
        else
            sum->totals[i] = capped_sum(sum->totals[i], figures->totals[i]);
    }
    for (size_t i = 0; i < MISS_COUNT; i++)
        sum->misses[i] = capped_sum(sum->misses[i], figures->misses[i]);
    for (size_t i = 0; i < BYPASS_COUNT; i++)
        sum->bypasses[i] = capped_sum(sum->bypasses[i], figures->bypasses[i]);
    for (size_t i = 0; i < SIZE_CLASSES; i++)
        add_counts(size_members, &sum->sizes[i], &figures->sizes[i]);
    for (size_t i = 0; i < figures->domain_count; i++)
        add_domain(sum, &figures->domains[i]);
    keep_larger(&sum->max_bytes, figures->max_bytes);
    keep_larger(&sum->max_regions, figures->max_regions);
    if (figures->memlock_limit < sum->memlock_limit)
        sum->memlock_limit = figures->memlock_limit;
}

/* A layer counts as at work only if it was in every process that cached anything. */
static void add_layers(struct snapshot *sum, const struct snapshot *figures)
{
    for (size_t i = 0; i < LAYER_COUNT && figures->totals[TOTAL_REQUESTS]; i++)
        if (!sum->totals[TOTAL_REQUESTS] || (sum->layers[i].active && !figures->layers[i].active))
            sum->layers[i] = figures->layers[i];
}

static void add_name(char *sum, const char *name, const char *several)
{
    if (strcmp(sum, name) != 0)
        text_copy(sum, REPORT_NAME_SIZE, several);
}

static void add_report(struct report *sum, const struct report *report)
{
    add_name(sum->program, report->program, "several programs");
    add_name(sum->host, report->host, "several hosts");
    sum->pid = 0;
    sum->rank = NO_RANK;
    sum->processes = capped_sum(sum->processes, report->processes);
    sum->final &= report->final;
    keep_larger(&sum->elapsed_ns, report->elapsed_ns);
    add_counts(estimate_members, sum, report);
    for (size_t i = 0; i < OPTION_COUNT; i++)
        sum->option_varies[i] |=
            report->option_varies[i] || !option_equal(&option_table[i], &sum->options, &report->options);
    add_layers(&sum->figures, &report->figures);
    add_figures(&sum->figures, &report->figures);
}

/* One binary may lie at another path on each host, so its build id comes first. */
static bool same_site(const struct site *one, const struct site *other)
{
    for (size_t i = 0; i < one->depth && one->depth == other->depth; i++) {
        const struct frame *left = &one->frames[i], *right = &other->frames[i];
        if (left->offset != right->offset || strcmp(left->build_id, right->build_id) != 0 ||
            (!left->build_id[0] && strcmp(left->module, right->module) != 0))
            return false;
    }
    return one->depth == other->depth;
}

static void add_site(struct job *job, const struct site *site)
{
    struct site *smallest = job->sites;
    for (struct site *known = job->sites; known < job->sites + job->site_count; known++) {
        if (same_site(known, site)) {
            add_counts(site_members, known, site);
            return;
        }
        smallest = known->misses < smallest->misses ? known : smallest;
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
    const uint64_t *totals = report->figures.totals;
    uint64_t requests = totals[TOTAL_REQUESTS];
    job->processes[job->count++] = (struct process){
        .file = must_have(strdup(file)),
        .host = must_have(strdup(report->host)),
        .rank = report->rank,
        .pid = report->pid,
        .measures = {[MEASURE_HIT_RATE] =
                         requests ? scaled(WHOLE_RATE, totals[TOTAL_HITS], requests) : UNMEASURED,
                     [MEASURE_REQUESTS] = requests,
                     [MEASURE_REAL] = requests - totals[TOTAL_HITS],
                     [MEASURE_TIME] = totals[TOTAL_REGISTER_NS],
                     [MEASURE_PEAK] = totals[TOTAL_PEAK_IDLE_BYTES]},
    };
}

void job_add(struct job *job, const struct report *report, const char *file)
{
    if (job->count == 0)
        job->sum = *report;
    else
        add_report(&job->sum, report);
    for (size_t i = 0; i < report->site_count; i++)
        add_site(job, &report->sites[i]);
    add_process(job, report, file);
}

#include "shim/report/report.h"

#include "shim/config/option_value.h"

/*
 * The mean time of a miss in a size class. A class with no miss of its own takes the time of the nearest
 * smaller class unchanged, or else that of the nearest larger class, scaled down by size. Both err low.
 */
static uint64_t miss_cost(const struct size_row *sizes, size_t size_class)
{
    for (size_t steps = 0; steps <= size_class; steps++) {
        const struct size_row *smaller = &sizes[size_class - steps];
        if (smaller->misses)
            return smaller->miss_ns / smaller->misses;
    }
    for (size_t steps = 1; size_class + steps < SIZE_CLASSES; steps++) {
        const struct size_row *larger = &sizes[size_class + steps];
        if (larger->misses)
            return (larger->miss_ns / larger->misses) >> (2 * steps);
    }
    return 0;
}

/* A hit counts as a saving only where the provider pins and its own cache would not have served it. */
static uint64_t time_saved_by_hits(const struct snapshot *figures)
{
    const uint64_t *totals = figures->totals;
    uint64_t ns = scaled(totals[TOTAL_CLOSE_NS], totals[TOTAL_HITS], totals[TOTAL_MISSES]);
    for (size_t i = 0; i < SIZE_CLASSES; i++)
        ns = capped_sum(ns, scaled(miss_cost(figures->sizes, i), figures->sizes[i].hits, 1));

    uint64_t useful_hits = 0, hits = 0;
    for (size_t i = 0; i < figures->domain_count; i++) {
        const struct domain_row *domain = &figures->domains[i];
        hits = capped_sum(hits, domain->hits);
        if (domain->pins && !domain->own_cache)
            useful_hits = capped_sum(useful_hits, domain->hits);
    }
    return scaled(ns, useful_hits, hits);
}

bool report_any_domain(const struct report *report, bool (*test)(const struct domain_row *))
{
    for (size_t i = 0; i < report->figures.domain_count; i++) {
        const struct domain_row *domain = &report->figures.domains[i];
        const bool had_requests = domain->hits || domain->misses || domain->bypasses;
        if (had_requests && test(domain))
            return true;
    }
    return false;
}

static bool pins(const struct domain_row *domain)
{
    return domain->pins;
}

bool report_pins(const struct report *report)
{
    return report_any_domain(report, pins);
}

static bool has_own_cache(const struct domain_row *domain)
{
    return domain->own_cache;
}

bool report_has_own_cache(const struct report *report)
{
    return report_any_domain(report, has_own_cache);
}

bool report_option_is_default(const struct report *report, size_t option)
{
    return option_is_default(&option_table[option], &report->options) && !report->option_varies[option];
}

void report_estimate(struct report *report)
{
    const uint64_t *totals = report->figures.totals;

    if (report->options.mode == MODE_OBSERVE)
        report->saved_ns = capped_sum(totals[TOTAL_OBSERVED_HIT_NS], totals[TOTAL_OBSERVED_CLOSE_NS]);
    else
        report->saved_ns = time_saved_by_hits(&report->figures);
    report->cost_ns = capped_sum(totals[TOTAL_OVERHEAD_NS], totals[TOTAL_FORGONE_NS]);
}

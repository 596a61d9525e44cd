#include "shim/report/report.h"

#include <string.h>

#define AS_NAME(id, key, words) {key, words},
const struct counter_name total_names[TOTAL_COUNT] = {TOTALS(AS_NAME)};
const struct counter_name miss_names[MISS_COUNT] = {MISS_REASONS(AS_NAME)};
const struct counter_name bypass_names[BYPASS_COUNT] = {BYPASS_REASONS(AS_NAME)};
const struct counter_name layer_names[LAYER_COUNT] = {
    [LAYER_MAPPING_KINDS] = {"mapping_kinds", "mapping kinds"},
    [LAYER_ALLOCATOR] = {"allocator", "allocator"},
    [LAYER_MAPPING_CALLS] = {"mapping_calls", "mapping calls"},
    [LAYER_USERFAULTFD] = {"userfaultfd", "userfaultfd"},
};

#define MEMBER(row, field, type)                                                                             \
    {                                                                                                        \
#field, MEMBER_##type, offsetof(struct row, field), sizeof(((struct row *)0)->field)                 \
    }

const struct member process_members[] = {
    MEMBER(report, program, STRING),  MEMBER(report, host, STRING),
    MEMBER(report, pid, COUNT),       MEMBER(report, rank, LIMIT),
    MEMBER(report, processes, COUNT), MEMBER(report, elapsed_ns, COUNT),
    MEMBER(report, final, FLAG),      {0},
};
const struct member estimate_members[] = {
    MEMBER(report, saved_ns, COUNT), MEMBER(report, cost_ns, COUNT), {0}};
const struct member limit_members[] = {
    MEMBER(snapshot, max_bytes, LIMIT),
    MEMBER(snapshot, max_regions, LIMIT),
    MEMBER(snapshot, memlock_limit, LIMIT),
    {0},
};
const struct member domain_members[] = {
    MEMBER(domain_row, provider, STRING),
    MEMBER(domain_row, name, STRING),
    MEMBER(domain_row, cached, FLAG),
    MEMBER(domain_row, note, STRING),
    MEMBER(domain_row, pins, FLAG),
    MEMBER(domain_row, own_cache, FLAG),
    MEMBER(domain_row, cover, FLAG),
    MEMBER(domain_row, program_keys, FLAG),
    MEMBER(domain_row, opened, COUNT),
    MEMBER(domain_row, hits, COUNT),
    MEMBER(domain_row, misses, COUNT),
    MEMBER(domain_row, bypasses, COUNT),
    {0},
};
const struct member layer_members[] = {MEMBER(layer_row, active, FLAG), MEMBER(layer_row, note, STRING), {0}};
const struct member size_members[] = {
    MEMBER(size_row, hits, COUNT),
    MEMBER(size_row, misses, COUNT),
    MEMBER(size_row, bypasses, COUNT),
    MEMBER(size_row, miss_ns, COUNT),
    {0},
};
const struct member site_members[] = {MEMBER(site, misses, COUNT), MEMBER(site, ns, COUNT), {0}};
const struct member frame_members[] = {
    MEMBER(frame, module, STRING),   MEMBER(frame, build_id, STRING), MEMBER(frame, offset, COUNT),
    MEMBER(frame, function, STRING), MEMBER(frame, source, STRING),   {0},
};

bool total_is_peak(enum total total)
{
    const char *key = total_names[total].key;
    return strstr(key, "peak_") == key || strstr(key, "refetched_") == key;
}

bool next_reason(const uint64_t *counts, size_t count, uint64_t *shown, size_t *reason)
{
    _Static_assert(MISS_COUNT <= 64 && BYPASS_COUNT <= 64, "a bit for each reason");
    uint64_t most = 0;
    for (size_t i = 0; i < count; i++) {
        if (!(*shown >> i & 1) && counts[i] > most) {
            most = counts[i];
            *reason = i;
        }
    }
    if (most)
        *shown |= UINT64_C(1) << *reason;
    return most > 0;
}

uint64_t size_class_limit(size_t size_class)
{
    return size_class + 1 < SIZE_CLASSES ? UINT64_C(4096) << (2 * size_class) : UINT64_MAX;
}

/* JSON readers commonly stop at INT64_MAX, so every figure does. */
uint64_t capped_sum(uint64_t one, uint64_t other)
{
    return one > INT64_MAX || other > INT64_MAX - one ? INT64_MAX : one + other;
}

uint64_t scaled(uint64_t value, uint64_t part, uint64_t whole)
{
    unsigned __int128 result = whole ? (unsigned __int128)value * part / whole : 0;
    return result > INT64_MAX ? INT64_MAX : (uint64_t)result;
}

/*
 * A size with no miss of its own borrows the cost of a smaller size as it is, or else that of a
 * larger size in proportion. Both err low.
 */
static uint64_t miss_cost(const struct size_row *sizes, size_t size_class)
{
    for (size_t i = size_class + 1; i-- > 0;)
        if (sizes[i].misses)
            return sizes[i].miss_ns / sizes[i].misses;
    for (size_t i = size_class + 1; i < SIZE_CLASSES; i++)
        if (sizes[i].misses)
            return sizes[i].miss_ns / sizes[i].misses >> (2 * (i - size_class));
    return 0;
}

/* A hit counts as a saving only where the provider pins and its own cache would not have served it. */
static uint64_t value_of_hits(const struct snapshot *figures)
{
    const uint64_t *totals = figures->totals;
    uint64_t ns = scaled(totals[TOTAL_CLOSE_NS], totals[TOTAL_HITS], totals[TOTAL_MISSES]);
    for (size_t i = 0; i < SIZE_CLASSES; i++)
        ns = capped_sum(ns, scaled(miss_cost(figures->sizes, i), figures->sizes[i].hits, 1));

    uint64_t gained = 0, hits = 0;
    for (size_t i = 0; i < figures->domain_count; i++) {
        const struct domain_row *domain = &figures->domains[i];
        hits = capped_sum(hits, domain->hits);
        gained = capped_sum(gained, domain->pins && !domain->own_cache ? domain->hits : 0);
    }
    return scaled(ns, gained, hits);
}

bool report_any_domain(const struct report *report, bool (*test)(const struct domain_row *))
{
    for (size_t i = 0; i < report->figures.domain_count; i++) {
        const struct domain_row *domain = &report->figures.domains[i];
        if ((domain->hits || domain->misses || domain->bypasses) && test(domain))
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

void report_estimate(struct report *report)
{
    const uint64_t *totals = report->figures.totals;
    bool observing = report->options.mode == MODE_OBSERVE;
    report->saved_ns = observing ? totals[TOTAL_OBSERVED_HIT_NS] : value_of_hits(&report->figures);
    report->cost_ns = capped_sum(totals[TOTAL_OVERHEAD_NS], totals[TOTAL_FORGONE_NS]);
}

#include "tools/merge.h"

#include "base/integer.h"
#include "shim/config/option_value.h"
#include "shim/report/members.h"

#include <string.h>

static void add_counts(const struct member *member, void *sum, const void *row)
{
    for (; member->key; member++) {
        if (member->type != MEMBER_COUNT)
            continue;
        uint64_t *count = (void *)((char *)sum + member->offset);
        const uint64_t *addend = (const void *)((const char *)row + member->offset);
        *count = capped_sum(*count, *addend);
    }
}

static bool alike_but_for_counts(const struct member *member, const void *one, const void *other)
{
    for (; member->key; member++) {
        const char *left = (const char *)one + member->offset;
        const char *right = (const char *)other + member->offset;
        if (member->type == MEMBER_STRING && strcmp(left, right) != 0)
            return false;
        if (member->type == MEMBER_FLAG && *left != *right)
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
        /* The table is full, so its last row stands for every domain that has no row. */
        i--;
        struct domain_row *rest = &sum->domains[i];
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
        if (total_rules[i].merge == MERGE_MAX)
            sum->totals[i] = max_u64(sum->totals[i], figures->totals[i]);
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
    sum->max_bytes = max_u64(sum->max_bytes, figures->max_bytes);
    sum->max_regions = max_u64(sum->max_regions, figures->max_regions);
    sum->memlock_limit = min_u64(sum->memlock_limit, figures->memlock_limit);
}

/* A layer is active only if it was in every process that had requests. Call this before add_figures(). */
static void add_layers(struct snapshot *sum, const struct snapshot *figures)
{
    const bool first_with_requests = sum->totals[TOTAL_REQUESTS] == 0;

    if (figures->totals[TOTAL_REQUESTS] == 0)
        return;
    for (size_t i = 0; i < LAYER_COUNT; i++)
        if (first_with_requests || (sum->layers[i].active && !figures->layers[i].active))
            sum->layers[i] = figures->layers[i];
}

static void add_name(char *sum, const char *name, const char *several)
{
    if (strcmp(sum, name) != 0)
        text_copy(sum, REPORT_NAME_SIZE, several);
}

void merge_report(struct report *sum, const struct report *report)
{
    add_name(sum->program, report->program, "several programs");
    add_name(sum->host, report->host, "several hosts");
    sum->pid = 0;
    sum->rank = NO_RANK;
    sum->processes = capped_sum(sum->processes, report->processes);
    sum->final &= report->final;
    sum->elapsed_ns = max_u64(sum->elapsed_ns, report->elapsed_ns);
    add_counts(estimate_members, sum, report);
    for (size_t i = 0; i < OPTION_COUNT; i++)
        if (report->option_varies[i] || !option_equal(&option_table[i], &sum->options, &report->options))
            sum->option_varies[i] = true;
    add_layers(&sum->figures, &report->figures);
    add_figures(&sum->figures, &report->figures);
}

/* One binary may lie at another path on each host, so its path counts only if it has no build id. */
static bool same_frame(const struct frame *one, const struct frame *other)
{
    if (one->offset != other->offset || strcmp(one->build_id, other->build_id) != 0)
        return false;
    return one->build_id[0] || strcmp(one->module, other->module) == 0;
}

bool merge_site(struct site *sum, const struct site *site)
{
    if (sum->depth != site->depth)
        return false;
    for (size_t i = 0; i < site->depth; i++)
        if (!same_frame(&sum->frames[i], &site->frames[i]))
            return false;
    add_counts(site_members, sum, site);
    return true;
}

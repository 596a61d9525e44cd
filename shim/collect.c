#include "shim/collect.h"

#include "hooks/malloc/start.h"
#include "shim/core/domain.h"
#include "shim/core/limits.h"
#include "shim/core/stats.h"

#include <string.h>

static void add_open_hits(const struct domain_partition *partition, void *snapshot)
{
    const struct tally *tally = partition->domain->tally;

    /* A domain that is being opened has a partition before it has a tally. */
    if (tally)
        stats_read_open_hits(tally, &partition->partition, snapshot);
}

static void add_counts(void *snapshot)
{
    stats_read(snapshot);
}

static void add_table(uint64_t *totals)
{
    struct cache_stats table;

    cache_read_stats(&table);
    totals[TOTAL_EVICTIONS] = table.ended[CAUSE_EVICTED];
    totals[TOTAL_EXPIRATIONS] = table.ended[CAUSE_EXPIRED];
    totals[TOTAL_INVALIDATIONS] = table.ended[CAUSE_FREED] + table.ended[CAUSE_UNMAPPED];
    totals[TOTAL_REVOKED_BY_CANCEL] = table.ended[CAUSE_CANCELLED];
    totals[TOTAL_REVOKED_BY_ENDPOINT] = table.ended[CAUSE_ENDPOINT_CLOSED];
    totals[TOTAL_REVOKED_BY_ERROR] = table.ended[CAUSE_FAILED];
    totals[TOTAL_REVOKED_BY_HOLD] = table.ended[CAUSE_LONG_HOLD];
    totals[TOTAL_WRITABLE_KEYS] = table.writable_kept;
    totals[TOTAL_PEAK_IDLE_BYTES] = table.peak_idle_bytes;
    totals[TOTAL_PEAK_IDLE_REGIONS] = table.peak_idle_regions;
    totals[TOTAL_REFETCHED_BYTES] = table.refetched_bytes;
    totals[TOTAL_REFETCHED_REGIONS] = table.refetched_regions;
    totals[TOTAL_CLOSE_NS] = table.close_ns;
}

static void add_layer(struct layer_row *row, struct layer_status status)
{
    row->active = status.active;
    if (status.note)
        text_copy(row->note, sizeof row->note, status.note);
}

static void add_hooks(struct snapshot *snapshot)
{
    const struct hooks_status status = hooks_status();

    add_layer(&snapshot->layers[LAYER_MAPPING_KINDS], status.mapping_kinds);
    add_layer(&snapshot->layers[LAYER_ALLOCATOR], status.allocator);
    add_layer(&snapshot->layers[LAYER_MAPPING_CALLS], status.mapping_calls);
    add_layer(&snapshot->layers[LAYER_USERFAULTFD], status.watcher);
    snapshot->totals[TOTAL_PARKED] = status.parked;
    snapshot->totals[TOTAL_UNPARKED] = status.unparked;
}

void snapshot_take(struct snapshot *snapshot)
{
    memset(snapshot, 0, sizeof *snapshot);
    if (cache_is_started())
        cache_reinit_after_fork();
    domains_visit(add_open_hits, add_counts, snapshot);
    if (cache_is_started())
        add_table(snapshot->totals);
    add_hooks(snapshot);
    snapshot->max_bytes = limits_max_bytes();
    snapshot->max_regions = limits_max_regions();
    snapshot->memlock_limit = limits_memlock();
}

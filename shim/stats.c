#include "shim/stats.h"

#include "hooks/hooks.h"
#include "shim/runtime.h"
#include "shim/snapshot.h"
#include "shim/text.h"

#include <string.h>

struct tally {
    struct domain_row row; /* but for its counts */
    _Atomic uint64_t opened, closed_hits, misses, bypasses;
};

static struct lock tallies_lock;
static struct tally tallies[SNAPSHOT_DOMAINS];
static _Atomic uint32_t tally_count, libfabric_version;

static struct {
    _Atomic uint64_t totals[TOTAL_COUNT], misses[MISS_COUNT], bypasses[BYPASS_COUNT];
    struct {
        _Atomic uint64_t closed_hits, misses, bypasses, miss_ns;
    } sizes[SIZE_CLASSES];
} counts;

#define COPY_TEXT(field, text) text_copy(field, sizeof(field), (text) ? (text) : "")

struct tally *stats_open(const char *provider, const char *name, const char *refusal,
                         const struct reuse_rules *rules)
{
    struct domain_row row = {.cached = !refusal, .pins = rules->pins, .program_keys = rules->program_keys};
    struct tally *tally = tallies;

    COPY_TEXT(row.provider, provider);
    COPY_TEXT(row.name, name);
    COPY_TEXT(row.note, refusal);
    lock_take(&tallies_lock);
    while (tally < tallies + tally_count &&
           (strcmp(tally->row.provider, row.provider) != 0 || strcmp(tally->row.name, row.name) != 0 ||
            strcmp(tally->row.note, row.note) != 0 || tally->row.program_keys != row.program_keys))
        tally++;
    if (tally == tallies + SNAPSHOT_DOMAINS) {
        tally--;
        COPY_TEXT(tally->row.name, "(all others)");
    } else if (tally == tallies + tally_count) {
        tally->row = row;
        tally_count++;
    }
    tally->opened++;
    lock_drop(&tallies_lock);
    return tally;
}

void stats_describe(struct tally *tally, bool own_cache, bool cover)
{
    tally->row.own_cache = own_cache;
    tally->row.cover = cover;
}

void stats_refuse(struct tally *tally, const char *why)
{
    tally->row.cached = false;
    COPY_TEXT(tally->row.note, why);
}

void stats_retire(const struct lane *lane)
{
    for (uint32_t class = 0; class < SIZE_CLASSES; class ++) {
        const uint64_t hits = cache_space_hits(&lane->space, class);
        lane->domain->tally->closed_hits += hits;
        counts.sizes[class].closed_hits += hits;
    }
}

void stats_set_libfabric(uint32_t version)
{
    libfabric_version = version;
}

void stats_forked(void)
{
    tallies_lock.word = 0;
    memset(&counts, 0, sizeof counts);
    for (struct tally *tally = tallies; tally < tallies + tally_count; tally++)
        tally->closed_hits = tally->misses = tally->bypasses = 0;
}

void stats_add(enum total total, uint64_t amount)
{
    counts.totals[total] += amount;
}

void stats_miss(struct tally *tally, enum miss_reason reason, size_t size, uint64_t provider_ns)
{
    tally->misses++;
    counts.misses[reason]++;
    counts.sizes[size_class(size)].misses++;
    counts.sizes[size_class(size)].miss_ns += provider_ns;
}

void stats_bypass(struct tally *tally, enum bypass_reason reason, size_t size)
{
    tally->bypasses++;
    counts.bypasses[reason]++;
    counts.sizes[size ? size_class(size) : 0].bypasses++;
}

static void add_open_hits(const struct lane *lane, void *context)
{
    struct snapshot *snapshot = context;

    for (uint32_t class = 0; class < SIZE_CLASSES && lane->domain->tally; class ++) {
        const uint64_t hits = cache_space_hits(&lane->space, class);
        snapshot->domains[lane->domain->tally - tallies].hits += hits;
        snapshot->sizes[class].hits += hits;
    }
}

static void add_counts(void *context)
{
    struct snapshot *snapshot = context;

    snapshot->domain_count = tally_count;
    for (uint32_t i = 0; i < snapshot->domain_count; i++) {
        struct domain_row *row = &snapshot->domains[i];
        const uint64_t hits = row->hits + tallies[i].closed_hits;
        *row = tallies[i].row;
        row->opened = tallies[i].opened;
        row->hits = hits;
        row->misses = tallies[i].misses;
        row->bypasses = tallies[i].bypasses;
    }
    for (uint32_t class = 0; class < SIZE_CLASSES; class ++) {
        struct size_row *row = &snapshot->sizes[class];
        *row = (struct size_row){row->hits + counts.sizes[class].closed_hits, counts.sizes[class].misses,
                                 counts.sizes[class].bypasses, counts.sizes[class].miss_ns};
    }
}

static void add_totals(struct snapshot *snapshot)
{
    uint64_t *totals = snapshot->totals;

    for (uint32_t i = 0; i < TOTAL_COUNT; i++)
        totals[i] = counts.totals[i];
    for (uint32_t class = 0; class < SIZE_CLASSES; class ++)
        totals[TOTAL_HITS] += snapshot->sizes[class].hits;
    for (uint32_t i = 0; i < MISS_COUNT; i++)
        totals[TOTAL_MISSES] += snapshot->misses[i] = counts.misses[i];
    for (uint32_t i = 0; i < BYPASS_COUNT; i++)
        totals[TOTAL_BYPASSES] += snapshot->bypasses[i] = counts.bypasses[i];
    totals[TOTAL_REQUESTS] = totals[TOTAL_HITS] + totals[TOTAL_MISSES] + totals[TOTAL_BYPASSES];
}

static void add_table(uint64_t *totals)
{
    struct cache_stats table;

    cache_read_stats(&table);
    totals[TOTAL_EVICTIONS] = table.ended[CAUSE_EVICTED];
    totals[TOTAL_EXPIRATIONS] = table.ended[CAUSE_EXPIRED];
    totals[TOTAL_INVALIDATIONS] = table.ended[CAUSE_FREED] + table.ended[CAUSE_UNMAPPED];
    totals[TOTAL_WRITABLE_KEYS] = table.writable_kept;
    totals[TOTAL_PEAK_IDLE_BYTES] = table.peak_idle_bytes;
    totals[TOTAL_PEAK_IDLE_REGIONS] = table.peak_idle_regions;
    totals[TOTAL_REFETCHED_BYTES] = table.refetched_bytes;
    totals[TOTAL_REFETCHED_REGIONS] = table.refetched_regions;
    totals[TOTAL_CLOSE_NS] = table.close_ns;
}

static void add_layers(struct snapshot *snapshot)
{
    const struct hooks_status status = hooks_status();
    const struct layer_status layers[LAYER_COUNT] = {status.mapping_kinds, status.allocator,
                                                     status.mapping_calls, status.watcher};

    for (uint32_t i = 0; i < LAYER_COUNT; i++) {
        snapshot->layers[i].active = layers[i].active;
        COPY_TEXT(snapshot->layers[i].note, layers[i].note);
    }
    snapshot->totals[TOTAL_PARKED] = status.parked;
    snapshot->totals[TOTAL_UNPARKED] = status.unparked;
}

void snapshot_take(struct snapshot *snapshot)
{
    memset(snapshot, 0, sizeof *snapshot);
    if (runtime_started())
        cache_ready();
    domains_visit(add_open_hits, add_counts, snapshot);
    add_totals(snapshot);
    if (runtime_started())
        add_table(snapshot->totals);
    add_layers(snapshot);
    snapshot->max_bytes = limits_max_bytes();
    snapshot->max_regions = limits_max_regions();
    snapshot->memlock_limit = limits_memlock();
    snapshot->libfabric_version = libfabric_version;
}

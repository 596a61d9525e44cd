#include "shim/core/stats.h"

#include "base/lock.h"
#include "cache/partition.h"

#include <string.h>

/* The hits of an open partition are counted by the table, so those here are of closed ones. */
struct outcomes {
    _Atomic uint64_t closed_hits, misses, bypasses;
};

struct tally {
    struct domain_row row; /* Its counts stay 0. */
    _Atomic uint64_t opened;
};

__thread char stats_thread_mark;

DEFINE_LOCK(tallies_lock);
static INHERITED struct tally tallies[SNAPSHOT_DOMAINS];
static INHERITED _Atomic uint32_t tally_count;
static INHERITED _Atomic uint32_t libfabric_version;

static PER_PROCESS struct {
    _Atomic uint64_t totals[TOTAL_COUNT], misses[MISS_COUNT], bypasses[BYPASS_COUNT];
    struct outcomes by_tally[SNAPSHOT_DOMAINS], by_size[SIZE_CLASSES];
    _Atomic uint64_t miss_ns_by_size[SIZE_CLASSES];
    struct passes passes[SNAPSHOT_DOMAINS];
} counts;

static struct outcomes *outcomes_of(const struct tally *tally)
{
    return &counts.by_tally[tally - tallies];
}

static bool are_alike(const struct domain_row *one, const struct domain_row *other)
{
    return strcmp(one->provider, other->provider) == 0 && strcmp(one->name, other->name) == 0 &&
           strcmp(one->note, other->note) == 0 && one->program_keys == other->program_keys &&
           one->guarded == other->guarded && strcmp(one->why_not_guarded, other->why_not_guarded) == 0;
}

static struct tally *find_or_add(const struct domain_row *row)
{
    ASSERT_LOCKED(&tallies_lock);
    for (uint32_t i = 0; i < tally_count; i++)
        if (are_alike(&tallies[i].row, row))
            return &tallies[i];
    if (tally_count == SNAPSHOT_DOMAINS) {
        struct tally *last = &tallies[SNAPSHOT_DOMAINS - 1];

        text_copy(last->row.name, sizeof last->row.name, "(all others)");
        return last;
    }
    tallies[tally_count].row = *row;
    return &tallies[tally_count++];
}

struct tally *stats_open(const struct domain_row *row)
{
    lock_acquire(&tallies_lock);
    struct tally *tally = find_or_add(row);
    tally->opened++;
    lock_release(&tallies_lock);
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
    tally->row.refusal = REFUSAL_OTHER;
    text_copy(tally->row.note, sizeof tally->row.note, why);
}

void stats_keep_hits(struct tally *tally, const struct partition *partition)
{
    for (uint32_t size = 0; size < SIZE_CLASSES; size++) {
        const uint64_t hits = cache_partition_hits(partition, size);

        outcomes_of(tally)->closed_hits += hits;
        counts.by_size[size].closed_hits += hits;
    }
}

void stats_set_libfabric(uint32_t version)
{
    libfabric_version = version;
}

void stats_add(enum total total, uint64_t amount)
{
    counts.totals[total] += amount;
}

void stats_miss(struct tally *tally, enum miss_reason reason, size_t size, uint64_t provider_ns)
{
    outcomes_of(tally)->misses++;
    counts.misses[reason]++;
    counts.by_size[size_class(size)].misses++;
    counts.miss_ns_by_size[size_class(size)] += provider_ns;
}

void stats_bypass(struct tally *tally, enum bypass_reason reason, size_t size)
{
    outcomes_of(tally)->bypasses++;
    counts.bypasses[reason]++;
    counts.by_size[size_class(max_u64(size, 1))].bypasses++;
}

struct passes *stats_passes(const struct tally *tally)
{
    return &counts.passes[tally - tallies];
}

void stats_pass_on_any_thread(struct passes *passes, size_t size)
{
    const void *nobody = NULL;

    if (!load_relaxed(passes->first_thread))
        atomic_compare_exchange_strong(&passes->first_thread, &nobody, &stats_thread_mark);
    passes->by_any[size_class(max_u64(size, 1))]++;
}

void stats_read_open_hits(const struct tally *tally, const struct partition *partition,
                          struct snapshot *snapshot)
{
    for (uint32_t size = 0; size < SIZE_CLASSES; size++) {
        const uint64_t hits = cache_partition_hits(partition, size);

        snapshot->domains[tally - tallies].hits += hits;
        snapshot->sizes[size].hits += hits;
    }
}

static void read_domains(struct snapshot *snapshot)
{
    snapshot->domain_count = tally_count;
    for (uint32_t i = 0; i < snapshot->domain_count; i++) {
        struct domain_row *row = &snapshot->domains[i];
        const uint64_t open_hits = row->hits;

        *row = tallies[i].row;
        row->opened = tallies[i].opened;
        row->hits = open_hits + counts.by_tally[i].closed_hits;
        row->misses = counts.by_tally[i].misses;
        row->bypasses = counts.by_tally[i].bypasses;
    }
}

static void read_sizes(struct snapshot *snapshot)
{
    for (uint32_t size = 0; size < SIZE_CLASSES; size++) {
        struct size_row *row = &snapshot->sizes[size];

        row->hits += counts.by_size[size].closed_hits;
        row->misses = counts.by_size[size].misses;
        row->bypasses = counts.by_size[size].bypasses;
        row->miss_ns = counts.miss_ns_by_size[size];
    }
}

static void read_passed(struct snapshot *snapshot)
{
    for (uint32_t i = 0; i < snapshot->domain_count; i++) {
        for (uint32_t size = 0; size < SIZE_CLASSES; size++) {
            const uint64_t passed = counts.passes[i].by_first[size] + counts.passes[i].by_any[size];

            snapshot->domains[i].bypasses += passed;
            snapshot->sizes[size].bypasses += passed;
            snapshot->bypasses[BYPASS_DOMAIN] += passed;
        }
    }
}

static void read_totals(struct snapshot *snapshot)
{
    uint64_t *totals = snapshot->totals;

    for (uint32_t i = 0; i < TOTAL_COUNT; i++)
        totals[i] = counts.totals[i];
    for (uint32_t size = 0; size < SIZE_CLASSES; size++)
        totals[TOTAL_HITS] += snapshot->sizes[size].hits;
    for (uint32_t i = 0; i < MISS_COUNT; i++) {
        snapshot->misses[i] = counts.misses[i];
        totals[TOTAL_MISSES] += snapshot->misses[i];
    }
    for (uint32_t i = 0; i < BYPASS_COUNT; i++) {
        snapshot->bypasses[i] += counts.bypasses[i];
        totals[TOTAL_BYPASSES] += snapshot->bypasses[i];
    }
    totals[TOTAL_REQUESTS] = totals[TOTAL_HITS] + totals[TOTAL_MISSES] + totals[TOTAL_BYPASSES];
}

void stats_read(struct snapshot *snapshot)
{
    read_domains(snapshot);
    read_sizes(snapshot);
    read_passed(snapshot);
    read_totals(snapshot);
    snapshot->libfabric_version = libfabric_version;
}

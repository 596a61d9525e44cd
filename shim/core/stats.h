/*
 * The counters behind a report. `tallies_lock` guards the adding of a tally, and its holder takes no other
 * lock. Counting takes none. Program context.
 */
#ifndef SHIM_CORE_STATS_H
#define SHIM_CORE_STATS_H

#include "base/text.h"
#include "cache/hit.h"
#include "shim/report/snapshot.h"

/* The counts of all the domains that are alike. It is never freed. */
struct tally;

/* Counts the opening of a domain that `row` describes, and returns its tally. */
struct tally *stats_open(const struct domain_row *row);
void stats_describe(struct tally *tally, bool own_cache, bool cover);
void stats_refuse(struct tally *tally, const char *why);
/* Takes over the hits of a partition that is closing, which the table has counted until now. */
void stats_keep_hits(struct tally *tally, const struct partition *partition);
void stats_set_libfabric(uint32_t version);

void stats_add(enum total total, uint64_t amount);
void stats_miss(struct tally *tally, enum miss_reason reason, size_t size, uint64_t provider_ns);
void stats_bypass(struct tally *tally, enum bypass_reason reason, size_t size);

/* A quicker count of a tally's bypasses for BYPASS_DOMAIN, by size class. These are in no other count. */
struct passes {
    _Atomic(const void *) first_thread; /* It counts in `by_first`, with no atomic instruction. */
    _Atomic uint64_t by_first[SIZE_CLASSES], by_any[SIZE_CLASSES];
};

extern HIDDEN __thread char stats_thread_mark; /* Its address stands for its thread. */

struct passes *stats_passes(const struct tally *tally);
void stats_pass_on_any_thread(struct passes *passes, size_t size);

/* Returns false, and counts nothing, unless this is the first thread. */
ALWAYS_INLINE bool stats_pass_on_first_thread(struct passes *passes, size_t size)
{
    if (unlikely(load_relaxed(passes->first_thread) != &stats_thread_mark || !size))
        return false;

    _Atomic uint64_t *count = &passes->by_first[size_class(size)];
    store_relaxed(*count, load_relaxed(*count) + 1);
    return true;
}

_Static_assert((int)SIZE_CLASSES == (int)HIT_CLASSES, "the table counts hits by the report's size classes");

static inline void stats_hit(const struct partition *partition, size_t size)
{
    cache_count_hit(thread_context_get(), hit_counter(partition->id, size_class(size)));
}

/* To fill a zeroed snapshot, call the first for each open partition and then the second once. */
void stats_read_open_hits(const struct tally *tally, const struct partition *partition,
                          struct snapshot *snapshot);
void stats_read(struct snapshot *snapshot);

#endif

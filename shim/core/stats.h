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
/* A quicker stats_bypass() for BYPASS_DOMAIN. */
void stats_pass(struct tally *tally, size_t size);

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

/* The counting behind shim/snapshot.h. Program context. */
#ifndef SHIM_STATS_H
#define SHIM_STATS_H

#include "cache/lease.h"
#include "shim/domain.h"

/* The counts of all domains that are alike. It is never freed. */
struct tally;

struct tally *stats_open(const char *provider, const char *name, const char *refusal,
                         const struct reuse_rules *rules);
void stats_describe(struct tally *tally, bool own_cache, bool cover);
void stats_refuse(struct tally *tally, const char *why);
/* Takes over a closing lane's hits. */
void stats_retire(const struct lane *lane);
void stats_set_libfabric(uint32_t version);
void stats_forked(void);

void stats_add(enum total total, uint64_t amount);
void stats_miss(struct tally *tally, enum miss_reason reason, size_t size, uint64_t provider_ns);
void stats_bypass(struct tally *tally, enum bypass_reason reason, size_t size);

_Static_assert((int)SIZE_CLASSES == (int)HIT_CLASSES, "the table counts hits by the report's size classes");

static inline void stats_hit(const struct space *space, size_t size)
{
    lease_count_hit(holder_self(), hit_counter(space->id, size_class(size)));
}

#endif

/*
 * Every counter and every reason that a report can show, as tables. To add one, add a row here and count it
 * in the library: the writers, the reader and the merging all follow the tables.
 *
 * This module owns only constants and takes no lock. It may be used anywhere.
 */
#ifndef SHIM_REPORT_COUNTERS_H
#define SHIM_REPORT_COUNTERS_H

#include "base/compiler.h"

enum unit { UNIT_COUNT, UNIT_BYTES, UNIT_NS };

/* How the values of several processes become one. MERGE_MAX is for what describes one process's table. */
enum merge_rule { MERGE_SUM, MERGE_MAX };

/* When the text report lists a total on its "time" or "events" line. Some totals appear elsewhere instead. */
enum list_rule { LIST_NEVER, LIST_IF_NONZERO, LIST_ALWAYS };

/*
 * The columns are the identifier, the JSON key, the unit, the merge rule, the list rule and the words for
 * people. Each request is a hit, a miss or a bypass. A miss is a real registration that entered the table.
 */
#define TOTALS(X)                                                                                            \
    X(REQUESTS, "requests", UNIT_COUNT, MERGE_SUM, LIST_NEVER, "requests")                                   \
    X(HITS, "hits", UNIT_COUNT, MERGE_SUM, LIST_NEVER, "hits")                                               \
    X(MISSES, "misses", UNIT_COUNT, MERGE_SUM, LIST_NEVER, "misses")                                         \
    X(BYPASSES, "bypasses", UNIT_COUNT, MERGE_SUM, LIST_NEVER, "bypasses")                                   \
    X(EVICTIONS, "evictions", UNIT_COUNT, MERGE_SUM, LIST_ALWAYS, "evictions")                               \
    X(EXPIRATIONS, "expirations", UNIT_COUNT, MERGE_SUM, LIST_IF_NONZERO, "idle timeouts")                   \
    X(INVALIDATIONS, "invalidations", UNIT_COUNT, MERGE_SUM, LIST_ALWAYS, "invalidations")                   \
    X(REVOKED_BY_CANCEL, "revoked_by_cancel", UNIT_COUNT, MERGE_SUM, LIST_IF_NONZERO,                        \
      "keys revoked by a cancel")                                                                            \
    X(REVOKED_BY_ENDPOINT, "revoked_by_endpoint_close", UNIT_COUNT, MERGE_SUM, LIST_IF_NONZERO,              \
      "keys revoked by an endpoint's close")                                                                 \
    X(REVOKED_BY_ERROR, "revoked_by_error", UNIT_COUNT, MERGE_SUM, LIST_IF_NONZERO,                          \
      "keys revoked by an error")                                                                            \
    X(REVOKED_BY_HOLD, "revoked_by_long_hold", UNIT_COUNT, MERGE_SUM, LIST_IF_NONZERO,                       \
      "keys revoked by a long hold")                                                                         \
    X(WIDENED, "widened", UNIT_COUNT, MERGE_SUM, LIST_IF_NONZERO, "misses widened within their block")       \
    X(MERGED, "merged", UNIT_COUNT, MERGE_SUM, LIST_IF_NONZERO, "misses merged with their neighbours")       \
    X(PARKED, "parked", UNIT_COUNT, MERGE_SUM, LIST_IF_NONZERO, "freed blocks parked")                       \
    X(UNPARKED, "unparked", UNIT_COUNT, MERGE_SUM, LIST_IF_NONZERO, "parked blocks allocated again")         \
    X(RETRIES, "retries", UNIT_COUNT, MERGE_SUM, LIST_IF_NONZERO, "extra provider calls after a refusal")    \
    X(EXHAUSTIONS, "exhaustions", UNIT_COUNT, MERGE_SUM, LIST_IF_NONZERO,                                    \
      "times the provider ran out of resources")                                                             \
    X(WRITABLE_KEYS, "writable_keys_kept", UNIT_COUNT, MERGE_SUM, LIST_NEVER,                                \
      "remotely writable keys that outlived their close")                                                    \
    X(SUBSCRIPTIONS, "subscriptions", UNIT_COUNT, MERGE_SUM, LIST_NEVER, "subscriptions")                    \
    X(REFUSED_SUBSCRIPTIONS, "refused_subscriptions", UNIT_COUNT, MERGE_SUM, LIST_NEVER, "refusals")         \
    X(STALE_STOPPED, "stale_stopped", UNIT_COUNT, MERGE_SUM, LIST_NEVER, "stale entries stopped")            \
    X(PEAK_IDLE_BYTES, "peak_idle_bytes", UNIT_BYTES, MERGE_MAX, LIST_NEVER, "peak idle bytes")              \
    X(PEAK_IDLE_REGIONS, "peak_idle_regions", UNIT_COUNT, MERGE_MAX, LIST_NEVER, "peak idle regions")        \
    X(REFETCHED_BYTES, "refetched_bytes", UNIT_BYTES, MERGE_MAX, LIST_NEVER,                                 \
      "bytes in distinct ranges requested again after their eviction")                                       \
    X(REFETCHED_REGIONS, "refetched_regions", UNIT_COUNT, MERGE_MAX, LIST_NEVER,                             \
      "distinct ranges requested again after their eviction")                                                \
    X(REGISTER_NS, "register_ns", UNIT_NS, MERGE_SUM, LIST_ALWAYS, "time in real registrations")             \
    X(CLOSE_NS, "close_ns", UNIT_NS, MERGE_SUM, LIST_IF_NONZERO, "time in real closes of cached regions")    \
    X(OVERHEAD_NS, "overhead_ns", UNIT_NS, MERGE_SUM, LIST_IF_NONZERO, "fimrc's own time in misses")         \
    X(OBSERVED_HIT_NS, "observed_hit_ns", UNIT_NS, MERGE_SUM, LIST_IF_NONZERO,                               \
      "provider time in calls that would have been hits")                                                    \
    X(OBSERVED_CLOSE_NS, "observed_close_ns", UNIT_NS, MERGE_SUM, LIST_IF_NONZERO,                           \
      "provider time in the closes of those")                                                                \
    X(FORGONE, "forgone", UNIT_COUNT, MERGE_SUM, LIST_IF_NONZERO,                                            \
      "repeated requests that the provider's own cache might have served")                                   \
    X(FORGONE_NS, "forgone_ns", UNIT_NS, MERGE_SUM, LIST_IF_NONZERO,                                         \
      "time in requests that the provider's own cache might have served")

/* Why a request missed. The columns are the identifier, the JSON key and the words for people. */
#define MISS_REASONS(X)                                                                                      \
    X(FIRST_USE, "first_use", "first use")                                                                   \
    X(FREED, "freed", "freed")                                                                               \
    X(UNMAPPED, "unmapped", "unmapped or discarded")                                                         \
    X(EVICTED, "evicted", "evicted")                                                                         \
    X(EXPIRED, "expired", "expired")                                                                         \
    X(CLOSED, "closed", "closed for real")                                                                   \
    X(FLUSHED, "flushed", "flushed")                                                                         \
    X(OTHER_RIGHTS, "other_rights", "other rights")                                                          \
    X(OTHER_KEY, "other_key", "other key")                                                                   \
    X(WIDER_RANGE, "wider_range", "wider range")                                                             \
    X(INEXACT_RANGE, "inexact_range", "part of a region that must match exactly")                            \
    X(IN_USE, "in_use", "in use by another holder")                                                          \
    X(REVOKED, "revoked", "revoked")

/* Why a request went to the provider without entering the table. The columns are the same. */
#define BYPASS_REASONS(X)                                                                                    \
    X(DOMAIN, "domain", "domain not cached")                                                                 \
    X(ARGUMENTS, "arguments", "flags or arguments")                                                          \
    X(DEVICE_MEMORY, "device_memory", "device memory")                                                       \
    X(CUDA_MEMORY, "cuda_memory", "CUDA memory")                                                             \
    X(TOO_SMALL, "too_small", "below FIMRC_MIN_SIZE")                                                        \
    X(TOO_LARGE, "too_large", "above FIMRC_MAX_BYTES")                                                       \
    X(REMOTE, "remote_rights", "remote rights, by FIMRC_REMOTE")                                             \
    X(IRREVOCABLE, "irrevocable", "remote rights that could not be revoked")                                 \
    X(NEW_KEY, "new_key", "a new key for each request")                                                      \
    X(SHARED_MEMORY, "shared_memory", "shared or file memory")                                               \
    X(STACK, "stack", "stack")                                                                               \
    X(READ_ONLY, "read_only", "memory that is not writable")                                                 \
    X(UNKNOWN_MEMORY, "unknown_memory", "unmapped or unknown memory")                                        \
    X(UNWATCHED, "unwatched", "nothing can watch the memory")                                                \
    X(EXCLUDED, "excluded", "excluded by the program")                                                       \
    X(CHANGING, "changing", "memory changed during the call")                                                \
    X(BACKOFF, "backoff", "backed off, since entries die unused")                                            \
    X(NO_RESOURCES, "no_resources", "fimrc lacks memory or a thread")                                        \
    X(FAILED, "failed", "refused by the provider")

#define AS_TOTAL(id, ...) TOTAL_##id,
#define AS_MISS(id, ...) MISS_##id,
#define AS_BYPASS(id, ...) BYPASS_##id,
enum total { TOTALS(AS_TOTAL) TOTAL_COUNT };
enum miss_reason { MISS_REASONS(AS_MISS) MISS_COUNT };
enum bypass_reason { BYPASS_REASONS(AS_BYPASS) BYPASS_COUNT };

/* A layer is one of the mechanisms by which fimrc learns that memory has changed. */
enum layer { LAYER_MAPPING_KINDS, LAYER_ALLOCATOR, LAYER_MAPPING_CALLS, LAYER_USERFAULTFD, LAYER_COUNT };

struct counter_name {
    const char *key;   /* In JSON. */
    const char *words; /* For people. */
};

struct total_rules {
    enum unit unit;
    enum merge_rule merge;
    enum list_rule list;
};

extern const struct counter_name total_names[TOTAL_COUNT];
extern const struct total_rules total_rules[TOTAL_COUNT];
extern const struct counter_name miss_names[MISS_COUNT];
extern const struct counter_name bypass_names[BYPASS_COUNT];
extern const struct counter_name layer_names[LAYER_COUNT];

/*
 * Steps through the reasons that occurred, the commonest first. `*shown` has a bit for each reason that has
 * been returned, so start with 0. Returns false when none is left.
 */
bool next_reason(const uint64_t *counts, size_t count, uint64_t *shown, size_t *reason);

/* Class 0 holds requests of up to 4 KiB, each next class four times more, and the last all the rest. */
enum { SIZE_CLASSES = 12 };

/* The largest request in a class, which is UINT64_MAX for the last. */
uint64_t size_class_limit(size_t size_class);

/* Many JSON readers stop at INT64_MAX, so arithmetic on counters saturates there. */
uint64_t capped_sum(uint64_t one, uint64_t other);
/* Returns value * part / whole, or 0 if `whole` is 0. */
uint64_t scaled(uint64_t value, uint64_t part, uint64_t whole);

static inline uint64_t sum_of_outcomes(uint64_t hits, uint64_t misses, uint64_t bypasses)
{
    return capped_sum(hits, capped_sum(misses, bypasses));
}

#endif

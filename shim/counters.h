/* Every counter and every reason that a report can show, each as one table: identifier, JSON name, words. */
#ifndef SHIM_COUNTERS_H
#define SHIM_COUNTERS_H

/* requests = hits + misses + bypasses. A miss is a real registration that entered the table. */
#define TOTALS(X)                                                                                            \
    X(REQUESTS, "requests", "requests")                                                                      \
    X(HITS, "hits", "hits")                                                                                  \
    X(MISSES, "misses", "misses")                                                                            \
    X(BYPASSES, "bypasses", "bypasses")                                                                      \
    X(EVICTIONS, "evictions", "evictions")                                                                   \
    X(EXPIRATIONS, "expirations", "idle timeouts")                                                           \
    X(INVALIDATIONS, "invalidations", "invalidations")                                                       \
    X(WIDENED, "widened", "misses widened within their block")                                               \
    X(MERGED, "merged", "misses merged with their neighbours")                                               \
    X(PARKED, "parked", "freed blocks parked")                                                               \
    X(UNPARKED, "unparked", "parked blocks allocated again")                                                 \
    X(RETRIES, "retries", "extra provider calls after a refusal")                                            \
    X(EXHAUSTIONS, "exhaustions", "times the provider ran out of resources")                                 \
    X(WRITABLE_KEYS, "writable_keys_kept", "remotely writable keys that outlived their close")               \
    X(PEAK_IDLE_BYTES, "peak_idle_bytes", "peak idle bytes")                                                 \
    X(PEAK_IDLE_REGIONS, "peak_idle_regions", "peak idle regions")                                           \
    X(REFETCHED_BYTES, "refetched_bytes", "bytes in distinct ranges requested again after their eviction")   \
    X(REFETCHED_REGIONS, "refetched_regions", "distinct ranges requested again after their eviction")        \
    X(REGISTER_NS, "register_ns", "time in real registrations")                                              \
    X(CLOSE_NS, "close_ns", "time in real closes of cached regions")                                         \
    X(OVERHEAD_NS, "overhead_ns", "fimrc's own time in misses")                                              \
    X(OBSERVED_HIT_NS, "observed_hit_ns", "provider time in calls that would have been hits")                \
    X(FORGONE, "forgone", "repeated requests that the provider's own cache might have served")               \
    X(FORGONE_NS, "forgone_ns", "time in requests that the provider's own cache might have served")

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
    X(IN_USE, "in_use", "in use by another holder")

#define BYPASS_REASONS(X)                                                                                    \
    X(DOMAIN, "domain", "domain not cached")                                                                 \
    X(ARGUMENTS, "arguments", "flags or arguments")                                                          \
    X(DEVICE_MEMORY, "device_memory", "device memory")                                                       \
    X(CUDA_MEMORY, "cuda_memory", "CUDA memory")                                                             \
    X(TOO_SMALL, "too_small", "below FIMRC_MIN_SIZE")                                                        \
    X(TOO_LARGE, "too_large", "above FIMRC_MAX_BYTES")                                                       \
    X(REMOTE, "remote_rights", "remote rights, by FIMRC_REMOTE")                                             \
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

#define AS_TOTAL(id, name, words) TOTAL_##id,
#define AS_MISS(id, name, words) MISS_##id,
#define AS_BYPASS(id, name, words) BYPASS_##id,
enum total { TOTALS(AS_TOTAL) TOTAL_COUNT };
enum miss_reason { MISS_REASONS(AS_MISS) MISS_COUNT };
enum bypass_reason { BYPASS_REASONS(AS_BYPASS) BYPASS_COUNT };

/* Class 0 holds requests of up to 4 KiB, each next class four times more, and the last all the rest. */
enum { SIZE_CLASSES = 12 };

#endif

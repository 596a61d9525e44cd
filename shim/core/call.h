/*
 * One registration call on its way from a front end, which is libfabric or libibverbs, to the provider. This
 * module makes the real call, and takes only the table's lock. Program context.
 */
#ifndef SHIM_CORE_CALL_H
#define SHIM_CORE_CALL_H

#include "cache/thread_context.h"
#include "shim/core/domain.h"

struct front_end {
    /* Registers `range`, which is the caller's own unless it has been widened. Sets `handle`. 0 or -errno. */
    int (*perform)(struct call *call, struct range range);
    /* Makes the handle's close come to the entry. Returns false if the handle cannot be cached after all. */
    bool (*prepare)(struct call *call, struct entry *entry);

    /* The rest may be NULL. This one undoes prepare(). */
    void (*withdraw)(struct call *call, struct entry *entry);
    /* Closes a widened handle that will not be handed out. */
    void (*discard)(struct call *call);
    /* Makes the handle's close come to observe_release(). */
    void (*observe)(struct call *call);
    /* Says that a miss whose entry has just been made should count as a hit. */
    bool (*counts_as_hit)(const struct call *call);
};

struct call {
    const struct front_end *front_end;
    struct domain *domain;
    struct request request; /* The front end sets its range, key, context and rights. */
    bool shows_key;         /* The program itself has asked for remote rights. */
    bool for_cache;         /* perform() is making an entry. */
    bool only_while_held;   /* That entry must not outlive its holders. */

    void *handle;        /* The result. */
    struct entry *entry; /* The entry that the caller now holds, if the handle is the cache's. */
    bool hit;
    uint64_t provider_ns;
};

/*
 * It is above 0 while this thread is in a provider on our behalf. Calls that come back then are the
 * provider's.
 */
extern HIDDEN __thread uint32_t provider_depth;
/* While this is set, the provider's calls to libibverbs lose their write access. */
extern HIDDEN __thread bool provider_only_reads;

/* Serves a call by its domain's path. See struct path for the arguments. Returns 0 or -errno. */
static inline int call_serve(struct call *call, const struct mr_attrs *mr_attrs, enum bypass_reason reason)
{
    const int result = call->domain->path->serve(call, mr_attrs, reason);

    thread_context_end_call();
    return result;
}

static inline const struct memory_kind *call_memory(const struct call *call)
{
    return CONTAINER_OF(call->request.partition, struct domain_partition, partition)->memory;
}

/* Makes one real registration, and adds its time to `provider_ns`. */
int call_perform(struct call *call, struct range range);
/* Closes the entries that would make the provider refuse the call. */
void call_clear_the_way(const struct call *call);
/* Registers the caller's own range, and evicts and tries again for as long as the provider is out of room. */
int call_perform_as_asked(struct call *call);

/*
 * Makes the call without the table, and counts it. `repeated` says that its address has been asked for
 * before.
 */
int call_bypass(struct call *call, enum bypass_reason reason, bool repeated);
void call_count_bypass(const struct call *call, int result, enum bypass_reason reason, bool repeated);
/* Counts a real registration that the provider's own cache, if it has one, might have saved. */
void call_count_lost_provider_hit(const struct call *call);

#endif

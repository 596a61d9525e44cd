#include "shim/core/serve.h"

#include "base/service.h"
#include "cache/reaper.h"
#include "cache/revoke.h"
#include "hooks/watch/watcher.h"
#include "shim/config/options.h"
#include "shim/core/miss.h"
#include "shim/core/runtime.h"
#include "shim/core/stats.h"

#include <pthread.h>

/* The rights for which the options make every close real. */
static uint8_t uncached_rights(const struct domain *domain)
{
    if (options.revoke_after_ns == 0)
        return domain->rules.remote_rights;
    switch (options.remote) {
    case REMOTE_OFF:
        return domain->rules.remote_rights;
    case REMOTE_READ:
        return RIGHT_REMOTE_WRITE;
    default:
        return 0;
    }
}

/* A key may outlive its close only if trouble would be seen, and could be acted on there and then. */
static bool can_revoke(const struct domain *domain)
{
    return domain->keeps_remote_keys && domain->rules.closer == CLOSER_ANY_THREAD;
}

/* Finds the call's partition, unless there is a reason not to look it up. */
static enum bypass_reason screen(struct call *call, const struct mr_attrs *mr_attrs)
{
    struct domain *domain = call->domain;
    const struct domain_partition *partition = &domain->ordinary;

    if (mr_attrs)
        partition = domain_partition_for(domain, mr_attrs);
    if (!partition)
        return BYPASS_NO_RESOURCES;
    domain_shape_request(partition, &call->request);
    if (range_size(call->request.range) < options.min_size)
        return BYPASS_TOO_SMALL;
    if (call->request.rights & uncached_rights(domain))
        return BYPASS_REMOTE;
    if ((call->request.rights & RIGHTS_REMOTE) && !can_revoke(domain)) {
        /* Going around the provider's own cache would only lose its hits. */
        if (domain->own_cache)
            domain_stop_caching(domain,
                                "cancels and errors cannot be seen, so it is left to the provider's cache");
        return BYPASS_IRREVOCABLE;
    }
    if (options.verify && !watcher_await_quiet())
        return BYPASS_CHANGING;
    return CACHEABLE;
}

static bool try_hit(struct call *call, struct miss *miss)
{
    const struct memory_kind *memory = call_memory(call);

    for (;;) {
        struct entry *entry = cache_get(&call->request, miss);

        if (!entry)
            return false;
        if (likely(entry->front_stamp == memory->stamp(entry_range(entry), call->request.partition->pins))) {
            call->entry = entry;
            call->handle = load_relaxed(entry->handle);
            return true;
        }
        cache_invalidate_held(entry, memory->cause_if_stamp_differs);
        cache_put(entry);
    }
}

/* Only the count of the provider's lost hits needs to know this. */
static bool seen_before(const struct call *call)
{
    return call->request.partition && call->domain->own_cache && cache_seen_before(&call->request);
}

static void replace_lowered_services(void)
{
    if (domains_are_guarded) /* The reaper then takes libfabric's locks, and the caller may hold one. */
        return;
    cache_replace_lowered_reaper();
    if (!domains_have_own_cache) /* This ends every entry, where such a cache would have kept them. */
        watcher_replace_if_lowered();
}

/* Providers were not written to be cancelled, and a pending entry must not be left behind. */
static NOINLINE int go_to_provider(struct call *call, enum bypass_reason reason, const struct miss *miss)
{
    int cancellation;
    int result;

    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellation);
    runtime_resume_after_fork();
    if (reason == CACHEABLE)
        replace_lowered_services();

    const bool may_close = call->domain->rules.closer == CLOSER_PROGRAM_CALL;
    const void *outer_domain = cache_begin_program_close(may_close ? call->domain : NULL);
    if (reason == CACHEABLE)
        result = miss_serve(call, miss);
    else
        result = call_bypass(call, reason, seen_before(call));
    cache_end_program_close(outer_domain);
    pthread_setcancelstate(cancellation, NULL);
    return result;
}

static int serve(struct call *call, const struct mr_attrs *mr_attrs, enum bypass_reason reason)
{
    struct miss miss;
    int result = 0;

    if (unlikely(watcher_was_lost() && (call->domain->rules.pins || services_are_banned())))
        domain_stop_caching(call->domain, watcher_status().note);
    if (unlikely(!load_relaxed(call->domain->caching)))
        reason = BYPASS_DOMAIN;
    if (likely(reason == CACHEABLE))
        reason = screen(call, mr_attrs);
    if (likely(reason == CACHEABLE))
        call->hit = try_hit(call, &miss);
    if (!call->hit)
        result = go_to_provider(call, reason, &miss);
    if (call->entry && call->shows_key)
        cache_note_key_shown(call->entry);
    if (call->hit)
        stats_hit(call->request.partition, range_size(call->request.range));
    return result;
}

const struct path caching_path = {.serve = serve};

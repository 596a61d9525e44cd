#include "shim/core/miss.h"

#include "base/clock.h"
#include "cache/hit.h"
#include "hooks/watch/verdict.h"
#include "shim/config/options.h"
#include "shim/core/limits.h"
#include "shim/core/marks.h"
#include "shim/core/sites.h"
#include "shim/core/stats.h"

#include <errno.h>

static bool is_too_large_to_keep(const struct call *call, struct range range)
{
    return range_size(range) > limits_max_bytes() && call->request.partition->lazy;
}

/*
 * Another process could truncate shared memory unseen, so it is never kept idle. But a provider's own cache
 * would pin it only once for all its holders, and under a memlock limit a region for each could fail.
 */
static bool may_serve_while_held(const struct call *call, enum bypass_reason reason)
{
    return reason == BYPASS_SHARED_MEMORY && domain_stands_in(call->domain) && limits_memlock_is_tight();
}

/* Decides all that can be decided against a miss without making its entry pending. */
static enum bypass_reason screen(const struct call *call, const struct miss *miss)
{
    const struct range range = call->request.range;

    if (marks_overlap(MARK_EXCLUDED, range))
        return BYPASS_EXCLUDED;
    /* A provider's own cache takes every range, and may go on to serve its parts. */
    if (!marks_is_pinned(range) && !domain_stands_in(call->domain)) {
        if (is_too_large_to_keep(call, range))
            return BYPASS_TOO_LARGE;
        if (miss->new_key)
            return BYPASS_NEW_KEY;
        if (!miss->admitted)
            return BYPASS_BACKOFF;
    }

    const enum bypass_reason reason = call_memory(call)->recall(range);
    return may_serve_while_held(call, reason) ? CACHEABLE : reason;
}

/* Whether the entry would keep a key valid that the provider alone would end at the close. */
static bool prolongs_remote_key(const struct call *call)
{
    const struct request *request = &call->request;

    return (request->rights & call->domain->rules.remote_rights) && request->partition->lazy &&
           !call->domain->own_cache;
}

static enum bypass_reason watch(struct call *call, struct range range)
{
    const struct memory_kind *memory = call_memory(call);
    const enum bypass_reason reason = memory->watch(range, call->request.partition->pins);

    if (reason == CACHEABLE && memory->judge_for_peers && prolongs_remote_key(call))
        return memory->judge_for_peers(range);
    call->only_while_held = may_serve_while_held(call, reason) && watch_shared_range(range);
    return call->only_while_held ? CACHEABLE : reason;
}

/* Makes `call->entry` pending and starts to watch its memory, or else leaves it NULL and says why. */
static enum bypass_reason begin_entry(struct call *call, struct range range)
{
    struct entry *entry;
    const enum insert_status status = cache_insert_begin(&call->request, range, &entry);

    if (status == INSERT_CHANGING)
        return BYPASS_CHANGING;
    if (status == INSERT_NO_ROOM)
        return BYPASS_NO_RESOURCES;

    enum bypass_reason reason = BYPASS_EXCLUDED;
    if (!marks_overlap(MARK_EXCLUDED, entry_range(entry)))
        reason = watch(call, entry_range(entry));
    if (reason == CACHEABLE)
        call->entry = entry;
    else
        cache_insert_abort(entry);
    return reason;
}

static uint8_t rights_granted(const struct call *call)
{
    if (call->domain->all_rights && !load_relaxed(call->request.partition->private_rights))
        return RIGHTS_ALL;
    return call->request.rights;
}

static bool try_commit(struct call *call, struct entry *entry)
{
    store_relaxed(entry->handle, call->handle);
    entry->front_stamp = call_memory(call)->stamp(entry_range(entry), call->request.partition->pins);
    if (!entry->front_stamp || !call->front_end->prepare(call, entry))
        return false;
    if (cache_insert_commit(entry, &call->request, rights_granted(call)))
        return true;
    if (call->front_end->withdraw)
        call->front_end->withdraw(call, entry);
    return false;
}

/* Commits the pending entry or aborts it, given the provider's result. Returns whether it was committed. */
static bool end_entry(struct call *call, int result)
{
    if (result == 0 && try_commit(call, call->entry))
        return true;
    cache_insert_abort(call->entry);
    call->entry = NULL;
    return false;
}

static bool may_widen(const struct call *call)
{
    const struct request *request = &call->request;

    return options.widen && request->fit == FIT_COVER && request->rights && request->partition->lazy;
}

/* Registers the range of `call->entry`, which is more than was asked for. A failure leaves nothing behind. */
static bool register_wide(struct call *call)
{
    const int saved_errno = errno;
    int result = -EAGAIN;

    call_clear_the_way(call);
    const bool attempted = cache_insert_absorb(call->entry, rights_granted(call));
    if (attempted)
        result = call_perform(call, entry_range(call->entry));
    if (end_entry(call, result))
        return true;
    if (result == 0 && call->front_end->discard) {
        provider_depth++;
        call->front_end->discard(call);
        provider_depth--;
    }
    stats_add(TOTAL_RETRIES, attempted);
    errno = saved_errno;
    return false;
}

/* Returns whether the registration entered the table. If not, it was a bypass, which has set `*result`. */
static bool register_entry(struct call *call, const struct miss *miss, int *result)
{
    const struct memory_kind *memory = call_memory(call);
    const struct range asked = call->request.range;
    const bool for_peers = rights_granted(call) & call->domain->rules.remote_rights;
    struct range widened = asked;

    memory_close_stale();
    if (may_widen(call))
        widened = memory->widen(asked, limits_max_bytes(), for_peers);
    call->for_cache = true;

    enum bypass_reason reason = begin_entry(call, widened);
    if (call->entry && range_size(entry_range(call->entry)) > range_size(asked) && register_wide(call)) {
        stats_add(TOTAL_WIDENED, 1);
        return true;
    }
    /* What kept a wider range out of the table may not apply to the caller's own. */
    if (!call->entry && range_size(widened) > range_size(asked))
        reason = begin_entry(call, asked);
    if (!call->entry) {
        *result = call_bypass(call, reason, miss->repeated);
        return false;
    }
    /* The provider's own cache drops the regions within a new one too. Each counts against memlock. */
    if (call->request.partition->pinned_anyway && call->request.fit == FIT_COVER && miss->near != NEAR_IN_USE)
        cache_insert_absorb(call->entry, rights_granted(call));
    *result = call_perform_as_asked(call);
    if (end_entry(call, *result))
        return true;
    call_count_bypass(call, *result, BYPASS_CHANGING, miss->repeated);
    return false;
}

static enum miss_reason reason_for_miss(const struct miss *miss)
{
    static const enum miss_reason for_near[] = {
        [NEAR_NARROWER] = MISS_WIDER_RANGE,
        [NEAR_WIDER] = MISS_INEXACT_RANGE,
        [NEAR_OTHER_RIGHTS] = MISS_OTHER_RIGHTS,
        [NEAR_OTHER_KEY] = MISS_OTHER_KEY,
        [NEAR_IN_USE] = MISS_IN_USE,
    };
    static const enum miss_reason for_past[CAUSE_COUNT] = {
        [CAUSE_NONE] = MISS_FIRST_USE,    [CAUSE_FREED] = MISS_FREED,
        [CAUSE_UNMAPPED] = MISS_UNMAPPED, [CAUSE_EVICTED] = MISS_EVICTED,
        [CAUSE_EXPIRED] = MISS_EXPIRED,   [CAUSE_CLOSED] = MISS_CLOSED,
        [CAUSE_FLUSHED] = MISS_FLUSHED,   [CAUSE_DISPLACED] = MISS_OTHER_KEY,
        [CAUSE_CANCELLED] = MISS_REVOKED, [CAUSE_ENDPOINT_CLOSED] = MISS_REVOKED,
        [CAUSE_FAILED] = MISS_REVOKED,    [CAUSE_LONG_HOLD] = MISS_REVOKED,
    };

    /* A neighbour that merely overlaps explains less than the end of an entry at this very address does. */
    if (miss->near == NEAR_NOTHING || (miss->near == NEAR_NARROWER && miss->past != CAUSE_NONE))
        return for_past[miss->past];
    return for_near[miss->near];
}

static void count_miss(const struct call *call, const struct miss *miss, uint64_t overhead_ns)
{
    const struct range range = entry_range(call->entry);

    stats_add(TOTAL_REGISTER_NS, call->provider_ns);
    stats_add(TOTAL_OVERHEAD_NS, overhead_ns);
    stats_miss(call->domain->tally, reason_for_miss(miss), range_size(call->request.range),
               call->provider_ns);
    if (miss->past == CAUSE_FREED || miss->past == CAUSE_EXPIRED || miss->near >= NEAR_WIDER)
        call_count_lost_provider_hit(call);
    log_line(LOG_LEVEL_DEBUG, "registered %p, %zu bytes", (void *)range.start, range_size(range));
    if (options.sites)
        sites_record(call->provider_ns);
}

/* A clock that stands still while the call is in the provider. */
static uint64_t own_clock_ns(const struct call *call)
{
    return clock_ns() - call->provider_ns;
}

int miss_serve(struct call *call, const struct miss *miss)
{
    const enum bypass_reason reason = screen(call, miss);
    int result = 0;

    if (reason != CACHEABLE)
        return call_bypass(call, reason, miss->repeated);

    const uint64_t began_ns = own_clock_ns(call);
    if (!register_entry(call, miss, &result))
        return result;
    if (call->only_while_held)
        cache_end_at_last_put(call->entry, CAUSE_CLOSED);
    else if (marks_is_pinned(entry_range(call->entry)))
        cache_update_exemptions(entry_range(call->entry), marks_is_pinned);
    else if (is_too_large_to_keep(call, entry_range(call->entry)))
        cache_end_at_last_put(call->entry, CAUSE_EVICTED);
    call->hit = call->front_end->counts_as_hit && call->front_end->counts_as_hit(call);
    if (call->hit)
        cache_mark_used(call->entry);
    else
        count_miss(call, miss, own_clock_ns(call) - began_ns);
    return 0;
}

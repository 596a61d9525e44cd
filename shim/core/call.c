#include "shim/core/call.h"

#include "base/clock.h"
#include "base/side_heap.h"
#include "shim/core/stats.h"

#include <errno.h>

__thread uint32_t provider_depth;
__thread bool provider_only_reads;

int call_perform(struct call *call, struct range range)
{
    const uint64_t began_ns = clock_ns();
    provider_depth++;
    side_heap_depth += call->for_cache;
    const int result = call->front_end->perform(call, range);
    side_heap_depth -= call->for_cache;
    provider_depth--;
    call->request.cost_ns = clock_ns() - began_ns;
    call->provider_ns += call->request.cost_ns;
    return result;
}

void call_clear_the_way(const struct call *call)
{
    if (call->domain->has_partitions && call->domain->rules.program_keys)
        cache_free_key(call->domain, call->request.key);
    /* A miss has done this earlier, when it could not yet invalidate its own pending entry. */
    if (!call->for_cache)
        memory_close_stale();
}

static bool is_out_of_room(int result)
{
    return result == -ENOMEM || result == -ENOSPC;
}

int call_perform_as_asked(struct call *call)
{
    const int saved_errno = errno;
    uint32_t closes = cache_closes();

    call_clear_the_way(call);
    int result = call_perform(call, call->request.range);
    if (!is_out_of_room(result) || !cache_is_started())
        return result;

    /* Idle entries may be what has taken the room, so they give way, twice as many each time. */
    stats_add(TOTAL_EXHAUSTIONS, 1);

    /* Where only a close is sure to be safe, this takes the risk, since the call would otherwise fail. */
    const void *outer_domain = cache_begin_program_close(call->domain);
    for (uint64_t count = 1; count && is_out_of_room(result) && cache_evict_for_retry(count, &closes);
         count *= 2) {
        stats_add(TOTAL_RETRIES, 1);
        errno = saved_errno;
        result = call_perform(call, call->request.range);
    }
    cache_end_program_close(outer_domain);
    return result;
}

void call_count_lost_provider_hit(const struct call *call)
{
    if (call->domain->own_cache && call->domain->caching) {
        stats_add(TOTAL_FORGONE, 1);
        stats_add(TOTAL_FORGONE_NS, call->provider_ns);
    }
}

void call_count_bypass(const struct call *call, int result, enum bypass_reason reason, bool repeated)
{
    stats_add(TOTAL_REGISTER_NS, call->provider_ns);
    stats_bypass(call->domain->tally, result == 0 ? reason : BYPASS_FAILED, range_size(call->request.range));
    if (repeated && result == 0)
        call_count_lost_provider_hit(call);
}

int call_bypass(struct call *call, enum bypass_reason reason, bool repeated)
{
    call->for_cache = false;

    const int result = call_perform_as_asked(call);
    call_count_bypass(call, result, reason, repeated);
    return result;
}

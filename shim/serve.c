#include "shim/serve.h"

#include "cache/change.h"
#include "cache/service.h"
#include "hooks/hooks.h"
#include "shim/cuda.h"
#include "shim/log.h"
#include "shim/marks.h"
#include "shim/observe.h"
#include "shim/report/sites.h"
#include "shim/runtime.h"
#include "shim/stats.h"

#include <errno.h>

__thread uint32_t provider_depth;

static const enum bypass_reason reason_for_verdict[] = {
    [MEMORY_WATCHED] = CACHEABLE,
    [MEMORY_SHARED] = BYPASS_SHARED_MEMORY,
    [MEMORY_STACK] = BYPASS_STACK,
    [MEMORY_READ_ONLY] = BYPASS_READ_ONLY,
    [MEMORY_UNKNOWN] = BYPASS_UNKNOWN_MEMORY,
    [MEMORY_UNWATCHED] = BYPASS_UNWATCHED,
};

static bool observing(void)
{
    return options.mode == MODE_OBSERVE;
}

static bool on_gpu(const struct call *call)
{
    return lane_of(call->request.space)->variant.cuda_device;
}

/* When observing, the real call has been made already, and the entries are imaginary. */
static int perform_once(struct call *call, struct range range)
{
    if (observing())
        return 0;

    const uint64_t began = clock_ns();
    provider_depth++;
    const int result = call->front_end->perform(call, range);
    provider_depth--;
    call->provider_ns += clock_ns() - began;
    return result;
}

static void clear_the_way(const struct call *call)
{
    if (call->domain->has_lanes && call->domain->rules.program_keys)
        cache_free_key(call->domain, call->request.key);
    /* A miss has done this already, before it could condemn its own pending entry. */
    if (options.cuda && !call->for_cache)
        cuda_close_stale();
}

/* Idle entries may be what the provider has run out of room for, so they give way, more of them each time. */
static int perform_as_asked(struct call *call)
{
    const int saved_errno = errno;
    uint32_t closes = cache_closes();

    clear_the_way(call);
    int result = perform_once(call, call->request.range);
    for (uint64_t count = 1; (result == -ENOMEM || result == -ENOSPC) && runtime_started(); count *= 2) {
        stats_add(TOTAL_EXHAUSTIONS, count == 1);
        if (!count || !cache_shed(count, &closes))
            break;
        stats_add(TOTAL_RETRIES, 1);
        errno = saved_errno;
        result = perform_once(call, call->request.range);
    }
    return result;
}

static void count_forgone(const struct call *call, bool repeated)
{
    if (repeated && call->domain->own_cache && call->domain->caching) {
        stats_add(TOTAL_FORGONE, 1);
        stats_add(TOTAL_FORGONE_NS, call->provider_ns);
    }
}

static int count_bypass(const struct call *call, int result, enum bypass_reason reason, bool repeated)
{
    stats_add(TOTAL_REGISTER_NS, call->provider_ns);
    stats_bypass(call->domain->tally, result == 0 ? reason : BYPASS_FAILED, range_size(call->request.range));
    count_forgone(call, repeated && result == 0);
    return result;
}

static int bypass(struct call *call, enum bypass_reason reason, bool repeated)
{
    call->for_cache = false;
    return count_bypass(call, perform_as_asked(call), reason, repeated);
}

static bool sighted(const struct call *call)
{
    return call->domain->own_cache && cache_sighted(&call->request);
}

/* What must still be true of an entry's pages at a hit, where the hooks are not enough. 0 if it cannot be
 * had. */
static uint64_t stamp_of(const struct call *call, struct range range)
{
    if (on_gpu(call))
        return cuda_buffer_id(range);
    return options.verify && call->request.space->pins ? hooks_fingerprint(range) : 1;
}

static enum bypass_reason screen(const struct call *call)
{
    const struct request *request = &call->request;
    const uint8_t closed_for_real = options.remote == REMOTE_OFF    ? call->domain->rules.remote_rights
                                    : options.remote == REMOTE_READ ? RIGHT_REMOTE_WRITE
                                                                    : 0;

    if (range_size(request->range) < options.min_size)
        return BYPASS_TOO_SMALL;
    if (request->rights & closed_for_real)
        return BYPASS_REMOTE;
    return options.verify && !hooks_await_quiet() ? BYPASS_CHANGING : CACHEABLE;
}

static bool try_hit(struct call *call, struct miss *miss)
{
    for (struct entry *entry; (entry = cache_lookup(&call->request, miss));) {
        if (likely(!options.verify && !on_gpu(call)) || entry->stamp == stamp_of(call, entry_range(entry))) {
            call->entry = entry;
            call->handle = peek(entry->handle);
            return true;
        }
        cache_condemn(entry, on_gpu(call) ? CAUSE_FREED : CAUSE_UNMAPPED);
        cache_release(entry);
    }
    return false;
}

/* All that can be decided against a miss without publishing it. */
static enum bypass_reason screen_miss(const struct call *call, const struct miss *miss)
{
    const struct range range = call->request.range;

    if (marks_overlap(MARK_EXCLUDED, range))
        return BYPASS_EXCLUDED;
    if (!marks_pin(range)) {
        if (range_size(range) > limits_max_bytes() && call->request.space->lazy)
            return BYPASS_TOO_LARGE;
        if (!miss->admitted)
            return BYPASS_BACKOFF;
    }
    return on_gpu(call) ? CACHEABLE : reason_for_verdict[hooks_recall(range)];
}

/* Publishes a pending entry and starts to watch its memory. */
static enum bypass_reason begin(struct call *call, struct range range, size_t merge_limit)
{
    const enum begun begun = cache_begin(&call->request, range, merge_limit, &call->entry);

    if (begun != BEGUN) {
        call->entry = NULL;
        return begun == BEGUN_CHANGING ? BYPASS_CHANGING : BYPASS_NO_RESOURCES;
    }
    range = entry_range(call->entry);

    enum bypass_reason reason = BYPASS_EXCLUDED;
    if (!marks_overlap(MARK_EXCLUDED, range))
        reason = on_gpu(call) ? cuda_watch(range) ? CACHEABLE : BYPASS_DEVICE_MEMORY
                              : reason_for_verdict[hooks_watch(range, call->request.space->pins)];
    if (reason != CACHEABLE) {
        cache_abort(call->entry);
        call->entry = NULL;
    }
    return reason;
}

static uint8_t rights_granted(const struct call *call)
{
    return call->domain->all_rights && !peek(call->request.space->private_rights) ? RIGHTS_ALL
                                                                                  : call->request.rights;
}

/* Ends the pending entry, one way or the other. */
static bool commit(struct call *call, int result)
{
    struct entry *entry = call->entry;

    poke(entry->handle, call->handle);
    entry->stamp = result == 0 ? stamp_of(call, entry_range(entry)) : 0;
    if (entry->stamp && (observing() || call->front_end->prepare(call, entry))) {
        if (cache_commit(entry, &call->request, rights_granted(call)))
            return true;
        if (!observing() && call->front_end->withdraw)
            call->front_end->withdraw(call, entry);
    }
    cache_abort(entry);
    call->entry = NULL;
    return false;
}

static size_t widest(const struct call *call)
{
    const bool allowed = call->request.fit == FIT_COVER && call->request.rights &&
                         call->request.space->lazy && !hooks_pages_hidden_from_children();
    return allowed ? limits_widest(call->domain->rules.pins) : 0;
}

/* Registers more than was asked for, if `call->entry` spans more. On any trouble, leaves nothing behind. */
static bool register_wide(struct call *call)
{
    const int saved_errno = errno;
    const struct range range = entry_range(call->entry);

    clear_the_way(call);
    const bool attempted = cache_absorb(call->entry, rights_granted(call));
    const int result = attempted ? perform_once(call, range) : -EAGAIN;
    if (commit(call, result))
        return true;
    if (result == 0 && !observing()) {
        provider_depth++;
        call->front_end->discard(call);
        provider_depth--;
    }
    stats_add(TOTAL_RETRIES, attempted);
    errno = saved_errno;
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
        [CAUSE_NONE] = MISS_FIRST_USE,  [CAUSE_FREED] = MISS_FREED,         [CAUSE_UNMAPPED] = MISS_UNMAPPED,
        [CAUSE_EVICTED] = MISS_EVICTED, [CAUSE_EXPIRED] = MISS_EXPIRED,     [CAUSE_CLOSED] = MISS_CLOSED,
        [CAUSE_FLUSHED] = MISS_FLUSHED, [CAUSE_DISPLACED] = MISS_OTHER_KEY,
    };
    /* A neighbour that merely overlaps says less than the end of an entry at this very address. */
    const bool by_past =
        miss->near == NEAR_NOTHING || (miss->near == NEAR_NARROWER && miss->past != CAUSE_NONE);
    return by_past ? for_past[miss->past] : for_near[miss->near];
}

static int count_miss(struct call *call, const struct miss *miss, uint64_t began)
{
    const struct range range = entry_range(call->entry);

    if (marks_pin(range))
        cache_rekeep(range, marks_pin);
    if (observing() && call->request.fit != FIT_EXACT && hooks_would_unpark(range)) {
        lease_touch(call->entry);
        call->hit = true;
        return 0;
    }
    stats_add(TOTAL_REGISTER_NS, call->provider_ns);
    stats_add(TOTAL_OVERHEAD_NS, clock_ns() - began - (observing() ? 0 : call->provider_ns));
    stats_miss(call->domain->tally, reason_for_miss(miss), range_size(call->request.range),
               call->provider_ns);
    count_forgone(call, miss->past == CAUSE_FREED || miss->past == CAUSE_EXPIRED || miss->near >= NEAR_WIDER);
    log_line(LOG_LEVEL_DEBUG, "registered %p, %zu bytes", (void *)range.start, range_size(range));
    if (options.sites)
        sites_record(call->provider_ns);
    return 0;
}

static int serve_miss(struct call *call, const struct miss *miss)
{
    const uint64_t began = clock_ns();
    const struct range asked = call->request.range;
    const size_t limit = widest(call);
    struct range range = asked;

    if (options.cuda)
        cuda_close_stale();
    if (limit && options.widen)
        range = on_gpu(call)
                    ? cuda_widen(asked, limit)
                    : hooks_widen(asked, limit, rights_granted(call) & call->domain->rules.remote_rights);
    call->for_cache = true;
    enum bypass_reason reason = begin(call, range, on_gpu(call) ? 0 : limit);
    if (reason == CACHEABLE && range_size(entry_range(call->entry)) > range_size(asked)) {
        const bool merged = range_size(entry_range(call->entry)) > range_size(range);
        if (register_wide(call)) {
            stats_add(merged ? TOTAL_MERGED : TOTAL_WIDENED, 1);
            return count_miss(call, miss, began);
        }
    }
    if (!call->entry && limit)
        reason = begin(call, asked, 0);
    if (reason != CACHEABLE)
        return bypass(call, reason, miss->repeated);

    const int result = perform_as_asked(call);
    return commit(call, result) ? count_miss(call, miss, began)
                                : count_bypass(call, result, BYPASS_CHANGING, miss->repeated);
}

/* Providers were not written to be cancelled, and a pending entry must not be left behind. */
static NOINLINE int serve_slowly(struct call *call, enum bypass_reason reason, const struct miss *miss)
{
    int cancellation, result;

    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellation);
    if (runtime_started())
        runtime_resume();
    if (miss)
        reason = screen_miss(call, miss);
    if (miss && reason == CACHEABLE)
        result = serve_miss(call, miss);
    else
        result = bypass(call, reason, miss ? miss->repeated : call->request.space && sighted(call));
    pthread_setcancelstate(cancellation, NULL);
    return result;
}

static int serve_for_real(struct call *call, const struct variant *variant)
{
    struct domain *domain = call->domain;
    struct miss miss;

    if (unlikely(!peek(domain->caching)))
        return serve_slowly(call, BYPASS_DOMAIN, NULL);

    const struct lane *lane = variant ? domain_lane(domain, variant) : &domain->lane;
    if (variant && unlikely(!lane))
        return serve_slowly(call, BYPASS_NO_RESOURCES, NULL);
    domain_shape(lane, &call->request);

    const enum bypass_reason reason = screen(call);
    if (unlikely(reason != CACHEABLE))
        return serve_slowly(call, reason, NULL);
    call->hit = try_hit(call, &miss);

    const int result = call->hit ? 0 : serve_slowly(call, CACHEABLE, &miss);
    if (call->hit)
        stats_hit(&lane->space, range_size(call->request.range));
    return result;
}

/* Makes the caller's own call, and then plays it through the table. */
static NOINLINE int observe(struct call *call, const struct variant *variant, enum bypass_reason reason)
{
    const uint64_t began = clock_ns();
    provider_depth++;
    const int result = call->front_end->perform(call, call->request.range);
    provider_depth--;
    const int saved_errno = errno;
    void *handle = call->handle;

    call->provider_ns = clock_ns() - began;
    if (result != 0)
        return count_bypass(call, result, BYPASS_FAILED, false);
    if (reason == CACHEABLE)
        serve_for_real(call, variant);
    else
        serve_slowly(call, reason, NULL);
    if (call->hit)
        stats_add(TOTAL_OBSERVED_HIT_NS, call->provider_ns);
    observe_hold(handle, call->entry);
    call->handle = handle;
    call->entry = NULL;
    errno = saved_errno;
    return 0;
}

int serve(struct call *call, const struct variant *variant)
{
    return unlikely(observing()) ? observe(call, variant, CACHEABLE) : serve_for_real(call, variant);
}

int serve_uncached(struct call *call, enum bypass_reason reason)
{
    if (!call->domain->caching)
        reason = BYPASS_DOMAIN;
    return observing() ? observe(call, NULL, reason) : serve_slowly(call, reason, NULL);
}

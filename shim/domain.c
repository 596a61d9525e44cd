#include "shim/domain.h"

#include "shim/log.h"
#include "shim/runtime.h"
#include "shim/stats.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_LANES_EACH = 32, VISIT_ATTEMPTS = 2000 };

static struct lock lanes_lock; /* taken before the table's */
static struct lane *lanes[MAX_SPACES];

static int close_nothing(const struct space *space, struct entry *entry)
{
    (void)space;
    (void)entry;
    return 0;
}

static bool covers(const struct domain *domain)
{
    return options.remote == REMOTE_COVER || (options.remote == REMOTE_AUTO && domain->all_rights);
}

static uint8_t private_rights(const struct domain *domain)
{
    return covers(domain) ? 0 : domain->rules.remote_rights;
}

static bool open_lane(struct lane *lane, struct domain *domain)
{
    const bool observing = options.mode == MODE_OBSERVE;

    lane->domain = domain;
    lane->space = (struct space){
        .close = observing ? close_nothing : domain->rules.close,
        .domain = domain,
        .salt = lane == &domain->lane && domain->object ? (uintptr_t)domain->object : (uintptr_t)lane,
        .pins = domain->rules.pins && !observing,
        .keyed = domain->rules.program_keys,
        .exclusive = domain->rules.exclusive || domain->rules.program_keys,
        .lazy = options.mode != MODE_SHARE,
        .private_rights = private_rights(domain),
    };
    if (!cache_space_open(&lane->space))
        return false;
    lanes[lane->space.id] = lane;
    return true;
}

static void describe(const struct domain *domain)
{
    stats_describe(domain->tally, domain->own_cache, domain->caching && covers(domain));
}

void domain_open(struct domain *domain, const char *provider, const char *name, const char *refusal)
{
    if (!refusal && !options_allow_provider(provider))
        refusal = "left out by FIMRC_PROVIDERS";
    if (!refusal && !runtime_started())
        refusal = "no memory for the region table";
    domain->lane.domain = domain;
    if (!refusal) {
        lock_take(&lanes_lock);
        domain->has_lanes = open_lane(&domain->lane, domain);
        lock_drop(&lanes_lock);
        refusal = domain->has_lanes ? NULL : "too many domains are open";
    }
    domain->caching = !refusal;
    domain->tally = stats_open(provider, name, refusal, &domain->rules);
    describe(domain);
    log_line(LOG_LEVEL_INFO, "%s domain %s: %s", provider, name, refusal ? refusal : "cached");
}

void domain_set_own_cache(struct domain *domain, bool on, bool widens)
{
    lock_take(&lanes_lock);
    domain->own_cache = on;
    domain->all_rights = on && widens;
    for (struct lane *lane = &domain->lane; lane; lane = lane->next)
        poke(lane->space.private_rights, private_rights(domain));
    lock_drop(&lanes_lock);
    describe(domain);
}

void domain_drain(struct domain *domain)
{
    for (struct lane *lane = &domain->lane; lane && domain->has_lanes; lane = lane->next)
        cache_space_drain(&lane->space);
}

void domain_stop_caching(struct domain *domain, const char *why)
{
    if (atomic_exchange(&domain->caching, false)) {
        stats_refuse(domain->tally, why);
        domain_drain(domain);
    }
}

bool domain_close(struct domain *domain)
{
    bool all_closed = true;

    if (!domain->has_lanes)
        return true;
    cache_ready();
    lock_take(&lanes_lock);
    for (struct lane *lane = &domain->lane; lane; lane = lane->next) {
        stats_retire(lane);
        lanes[lane->space.id] = NULL;
        all_closed &= cache_space_close(&lane->space);
    }
    lock_drop(&lanes_lock);
    for (struct lane *lane = domain->lane.next, *next; lane && all_closed; lane = next) {
        next = lane->next;
        free(lane);
    }
    return all_closed;
}

/* If there is none, `*last` is the lane to append to, or NULL if the list is full. */
static struct lane *find_lane(struct domain *domain, const struct variant *variant, struct lane **last)
{
    uint32_t count = 0;

    for (struct lane *lane = &domain->lane; lane; lane = lane->next) {
        if (memcmp(&lane->variant, variant, sizeof *variant) == 0)
            return lane;
        *last = ++count < MOST_LANES_EACH ? lane : NULL;
    }
    return NULL;
}

struct lane *domain_lane(struct domain *domain, const struct variant *variant)
{
    struct lane *last = NULL, *lane = find_lane(domain, variant, &last);
    struct lane *fresh = lane || !last ? NULL : calloc(1, sizeof *fresh);

    if (!fresh)
        return lane;
    fresh->variant = *variant;
    cache_ready();
    lock_take(&lanes_lock);
    lane = find_lane(domain, variant, &last);
    if (!lane && last && open_lane(fresh, domain))
        last->next = lane = fresh;
    lock_drop(&lanes_lock);
    if (lane != fresh)
        free(fresh);
    return lane;
}

void domains_visit(void (*visit)(const struct lane *, void *), void (*then)(void *), void *context)
{
    bool locked = false;

    /* exit() in a signal handler may have interrupted the lock's holder. */
    for (uint32_t attempt = 0; attempt < VISIT_ATTEMPTS && !(locked = lock_try(&lanes_lock)); attempt++)
        sys_pause(attempt);
    for (uint32_t id = 0; locked && id < MAX_SPACES; id++)
        if (lanes[id])
            visit(lanes[id], context);
    then(context);
    if (locked)
        lock_drop(&lanes_lock);
}

void domains_forked(void)
{
    lanes_lock.word = 0;
}

#include "shim/core/domain.h"

#include "base/lock.h"
#include "base/side_heap.h"
#include "base/syscall.h"
#include "cache/subscriptions.h"
#include "shim/config/options.h"
#include "shim/core/host_memory.h"
#include "shim/core/stats.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_PARTITIONS_EACH = 32, VISIT_ATTEMPTS = 2000 };

#define FOR_EACH_PARTITION(each, domain)                                                                     \
    for (struct domain_partition *each = &(domain)->ordinary; each; (each) = (each)->next)

DEFINE_LOCK(partitions_lock);
INHERITED atomic_bool domains_keep_pins, domains_are_guarded, domains_have_own_cache;
static INHERITED struct domain_partition *open_partitions[MAX_PARTITIONS];

static int close_nothing(const struct partition *partition, struct entry *entry)
{
    (void)partition;
    (void)entry;
    return 0;
}

/* Whether a wider entry may serve a request with remote rights. */
static bool covers(const struct domain *domain)
{
    return options.remote == REMOTE_COVER || (options.remote == REMOTE_AUTO && domain->all_rights);
}

/* Outside cover a key reaches no further than was asked for, and a second holder must not keep it alive. */
static void set_key_rules(struct domain_partition *partition)
{
    const struct domain *domain = partition->domain;
    uint8_t exclusive_rights = 0;

    if (domain->rules.exclusive || domain->rules.program_keys)
        exclusive_rights = ANY_REQUEST;
    else if (!covers(domain) && partition_shows_keys(partition))
        exclusive_rights = RIGHTS_REMOTE;
    store_relaxed(partition->partition.exclusive_rights, exclusive_rights);
    partition->partition.pinned_anyway = domain->all_rights;
    store_relaxed(partition->partition.private_rights, covers(domain) ? 0 : domain->rules.remote_rights);
}

static bool open_partition(struct domain_partition *partition, struct domain *domain)
{
    ASSERT_LOCKED(&partitions_lock);
    partition->domain = domain;
    partition->memory = memory_kind_of(partition->mr_attrs.memory_type);
    partition->partition = (struct partition){
        .close = domain->rules.close,
        .domain = domain,
        .salt = (uintptr_t)partition,
        .pins = domain->rules.pins,
        .pins_host_pages = domain->rules.pins && partition->memory == &host_memory,
        .keyed = domain->rules.program_keys,
        .lazy = options.mode != MODE_SHARE,
        .hides_keys = !partition_shows_keys(partition),
        .remote_rights = domain->rules.remote_rights,
        .closer = domain->rules.closer,
    };
    set_key_rules(partition);
    /* The inline hit has the program's pointer at hand. */
    if (partition == &domain->ordinary && domain->object)
        partition->partition.salt = (uintptr_t)domain->object;
    if (domain->path->imaginary) {
        partition->partition.close = close_nothing;
        partition->partition.pins = false;
        partition->partition.closer = CLOSER_ANY_THREAD;
    }
    if (!cache_partition_open(&partition->partition))
        return false;
    open_partitions[partition->partition.id] = partition;
    return true;
}

static void update_tally(const struct domain *domain)
{
    stats_describe(domain->tally, domain->own_cache, domain->caching && covers(domain));
}

/* Returns why that cannot be done, or NULL. */
static const char *start_caching(struct domain *domain)
{
    if (!cache_is_started())
        return "no memory for the region table";
    lock_acquire(&partitions_lock);
    domain->has_partitions = open_partition(&domain->ordinary, domain);
    lock_release(&partitions_lock);
    if (!domain->has_partitions)
        return "too many domains are open";
    domain->caching = true;
    return NULL;
}

void domain_open(struct domain *domain, const char *provider, const char *name, const char *refusal)
{
    struct domain_row row = {
        .refusal = REFUSAL_OTHER,
        .pins = domain->rules.pins,
        .program_keys = domain->rules.program_keys,
    };

    domain->ordinary.domain = domain;
    if (!refusal && !options_allow_provider(provider)) {
        row.refusal = REFUSAL_PROVIDERS_OPTION;
        refusal = PROVIDERS_OPTION_NOTE;
    }
    if (!refusal)
        refusal = start_caching(domain);
    if (refusal) {
        text_copy(row.note, sizeof row.note, refusal);
    } else {
        row.refusal = REFUSAL_NONE;
        row.cached = true;
        if (row.pins)
            domains_keep_pins = true;
    }
    /* A cache that we go around needs no guard. */
    if (!row.cached || !domain->rules.goes_around_cache) {
        row.guarded = domain->guarded;
        text_copy(row.why_not_guarded, sizeof row.why_not_guarded,
                  domain->why_not_guarded ? domain->why_not_guarded : "");
    }
    domain->guarded = row.guarded;
    if (row.guarded)
        domains_are_guarded = true;
    text_copy(row.provider, sizeof row.provider, provider);
    text_copy(row.name, sizeof row.name, name);
    domain->tally = stats_open(&row);
    update_tally(domain);
    log_line(LOG_LEVEL_INFO, "%s domain %s: %s", provider, name, refusal ? refusal : "cached");
}

void domain_set_own_cache(struct domain *domain, bool on, bool widens)
{
    lock_acquire(&partitions_lock);
    domain->own_cache = on;
    if (on)
        domains_have_own_cache = true;
    domain->all_rights = on && widens;
    FOR_EACH_PARTITION (each, domain)
        set_key_rules(each);
    lock_release(&partitions_lock);
    update_tally(domain);
}

void domain_drain(struct domain *domain)
{
    if (!domain->has_partitions)
        return;
    FOR_EACH_PARTITION (each, domain) {
        cache_partition_drain(&each->partition);
        cache_partition_close_inherited(&each->partition);
    }
}

void domain_stop_caching(struct domain *domain, const char *why)
{
    if (atomic_exchange(&domain->caching, false)) {
        /* The program may now get keys from that cache, and nothing tells us when. */
        if (domain->rules.goes_around_cache)
            subscriptions_forbid_parking();
        stats_refuse(domain->tally, why);
        FOR_EACH_PARTITION (each, domain)
            cache_partition_drain(&each->partition);
    }
}

static void free_added_partitions(struct domain *domain)
{
    struct domain_partition *partition = domain->ordinary.next;

    while (partition) {
        struct domain_partition *next = partition->next;

        free(partition);
        partition = next;
    }
}

bool domain_close(struct domain *domain)
{
    bool all_closed = true;

    if (!domain->has_partitions)
        return true;
    cache_reinit_after_fork();
    lock_acquire(&partitions_lock);
    FOR_EACH_PARTITION (each, domain) {
        stats_keep_hits(domain->tally, &each->partition);
        open_partitions[each->partition.id] = NULL;
        all_closed &= cache_partition_close(&each->partition);
    }
    lock_release(&partitions_lock);
    if (all_closed)
        free_added_partitions(domain);
    return all_closed;
}

/* If there is none, `*last` is the partition to append to, or NULL if the list is full. */
static struct domain_partition *find_partition(struct domain *domain, const struct mr_attrs *mr_attrs,
                                               struct domain_partition **last)
{
    uint32_t count = 0;

    FOR_EACH_PARTITION (each, domain) {
        if (memcmp(&each->mr_attrs, mr_attrs, sizeof *mr_attrs) == 0)
            return each;
        *last = ++count < MOST_PARTITIONS_EACH ? each : NULL;
    }
    return NULL;
}

static struct domain_partition *add_partition(struct domain *domain, const struct mr_attrs *mr_attrs)
{
    side_heap_depth++;
    struct domain_partition *fresh = calloc(1, sizeof *fresh);
    side_heap_depth--;
    struct domain_partition *last = NULL;

    if (!fresh)
        return NULL;
    fresh->mr_attrs = *mr_attrs;
    cache_reinit_after_fork();
    lock_acquire(&partitions_lock);
    struct domain_partition *partition =
        find_partition(domain, mr_attrs, &last); /* Another thread may win. */
    if (!partition && last && open_partition(fresh, domain)) {
        last->next = fresh;
        partition = fresh;
    }
    lock_release(&partitions_lock);
    if (partition != fresh)
        free(fresh);
    return partition;
}

struct domain_partition *domain_partition_for(struct domain *domain, const struct mr_attrs *mr_attrs)
{
    struct domain_partition *last = NULL;
    struct domain_partition *partition = find_partition(domain, mr_attrs, &last);

    if (partition || !last)
        return partition;
    return add_partition(domain, mr_attrs);
}

/* The wait is bounded because exit() in a signal handler may have interrupted the lock's holder. */
static bool try_lock_patiently(void)
{
    for (uint32_t attempt = 0; attempt < VISIT_ATTEMPTS; attempt++) {
        if (lock_try_acquire(&partitions_lock))
            return true;
        back_off(attempt);
    }
    return false;
}

void domains_visit(void (*visit)(const struct domain_partition *, void *), void (*finish)(void *),
                   void *context)
{
    if (!try_lock_patiently()) {
        finish(context);
        return;
    }
    for (uint32_t id = 0; id < MAX_PARTITIONS; id++)
        if (open_partitions[id])
            visit(open_partitions[id], context);
    finish(context);
    lock_release(&partitions_lock);
}

#include "cache/subscriptions.h"

#include "base/clock.h"
#include "base/reserve.h"
#include "cache/changes.h"
#include "cache/core/alarm.h"
#include "cache/core/entry.h"
#include "cache/core/lock.h"
#include "cache/core/table.h"
#include "cache/core/tree.h"
#include "cache/hit.h"
#include "cache/partition.h"

enum { GUESS_BITS = 14 };

/* An entry that outlives a free is unpinned within 250 ms, as a parked block is, unless it is used again. */
#define REUSE_PATIENCE_NS (200 * MILLISECOND)
#define EXPIRY_INTERVAL_NS (40 * MILLISECOND)

/* What is kept for each entry. It is written under the table's lock. */
struct subscription {
    /* A cache does not always say when it drops a region, so this may be too high. */
    _Atomic uint32_t subscribers;
    _Atomic enum watch watch;
    uint64_t cache_bits; /* Those of all who have subscribed. */
    /* Its own block has been freed, so any block under it may now be its last user. */
    atomic_bool outlived_block;
    /* When its block was last freed, or 0. A hit since then has set USE_REQUESTED. */
    _Atomic uint64_t freed_ns;
};

static INHERITED struct partition partition;
static INHERITED const struct subscriber *subscriber;

static INHERITED struct subscription *subscriptions; /* By the entry's index. */

/*
 * Guesses from a range's hash to an entry. Each names an entry that has subscribers. Such an entry is not
 * freed until `notify` has had the caller's lock, so it cannot be reused while a check reads it.
 */
static INHERITED _Atomic(struct entry *) *guesses;

static PER_PROCESS _Atomic uint32_t entry_count;
static PER_PROCESS uint32_t eviction_hand;

static PER_PROCESS _Atomic uint64_t next_expiry_ns; /* It is 0 while no entry awaits its block's next use. */

static struct subscription *subscription_of(const struct entry *entry)
{
    return &subscriptions[index_of(entry)];
}

static _Atomic uint32_t *subscribers_of(const struct entry *entry)
{
    return &subscription_of(entry)->subscribers;
}

ALWAYS_INLINE _Atomic(struct entry *) *guess_for(struct range range)
{
    return &guesses[hash_u64(range.start + (range_size(range) << 20)) >> (64 - GUESS_BITS)];
}

static void forget_guess(struct entry *entry)
{
    atomic_compare_exchange_strong(guess_for(entry_range(entry)), &entry, NULL);
}

ALWAYS_INLINE bool has_range(const struct entry *entry, struct range range)
{
    return load_relaxed(entry->start) == range.start && load_relaxed(entry->end) == range.end;
}

static int close_subscription(const struct partition *unused, struct entry *entry)
{
    (void)unused;
    if (*subscribers_of(entry)) {
        forget_guess(entry);
        subscriber->notify(entry_range(entry));
        subscriber->dropped(subscription_of(entry)->cache_bits);
    }
    entry_count--;
    return 0;
}

static bool lies_mostly_within(const struct entry *entry, struct range block)
{
    const struct range range = entry_range(entry);

    return range_size(range_intersection(range, block)) >= range_size(range) / 2;
}

static void await_reuse(struct entry *entry)
{
    const bool used = atomic_fetch_and(&entry->ref.use, (uint8_t)~USE_REQUESTED) & USE_REQUESTED;
    struct subscription *subscription = subscription_of(entry);

    if (used || !subscription->freed_ns)
        subscription->freed_ns = clock_ns();
    if (!next_expiry_ns) {
        next_expiry_ns = subscription->freed_ns + REUSE_PATIENCE_NS;
        alarm_wake();
    }
}

/*
 * Without us the other cache would keep its region until the pages went. So it keeps one that merely shares a
 * page with the block, as cxi's do, and for a while one on the block itself, which may be allocated again.
 */
static bool outlives(struct entry *entry, struct range changed, enum cause cause)
{
    struct subscription *subscription = subscription_of(entry);
    const bool mostly_within = lies_mostly_within(entry, changed);

    if (!entry_is_valid(entry) || subscription->watch != WATCH_KERNEL)
        return false;
    switch (cause) {
    case CAUSE_FREED:
        if (mostly_within)
            subscription->outlived_block = true;
        if (subscription->outlived_block)
            await_reuse(entry);
        return true;
    case CAUSE_ALLOCATED:
        if (mostly_within)
            subscription->freed_ns = 0;
        return true;
    case CAUSE_WRITE_PROTECTED:
        return *subscribers_of(entry); /* Only pages that are pinned already are safe from a later copy. */
    default:
        return false;
    }
}

bool subscription_ignores_free(const struct entry *entry, struct range block)
{
    const struct subscription *subscription = subscription_of(entry);

    if (subscription->watch != WATCH_KERNEL || lies_mostly_within(entry, block))
        return false;
    return !subscription->outlived_block ||
           (subscription->freed_ns && !(load_relaxed(entry->ref.use) & USE_REQUESTED));
}

/* Returns when to look at the entry again. */
static uint64_t expire(struct entry *entry, uint64_t now_ns)
{
    struct subscription *subscription = subscription_of(entry);

    if (!entry_is_valid(entry) || entry_partition(entry) != &partition || !subscription->freed_ns)
        return NEVER;
    if (now_ns < subscription->freed_ns + REUSE_PATIENCE_NS)
        return subscription->freed_ns + REUSE_PATIENCE_NS;
    subscription->freed_ns = 0;
    if (!(load_relaxed(entry->ref.use) & USE_REQUESTED))
        entry_invalidate(entry, CAUSE_FREED);
    return NEVER;
}

uint64_t subscriptions_expire(uint64_t now_ns)
{
    uint64_t due_ns = next_expiry_ns;

    if (!due_ns)
        return NEVER;
    if (now_ns < due_ns)
        return due_ns;
    due_ns = NEVER;
    table_lock();
    FOR_EACH_ENTRY (entry)
        due_ns = min_u64(due_ns, expire(entry, now_ns));
    due_ns = max_u64(due_ns, now_ns + EXPIRY_INTERVAL_NS);
    next_expiry_ns = due_ns == NEVER ? 0 : due_ns;
    table_unlock();
    return due_ns;
}

bool subscriptions_start(const struct subscriber *callbacks)
{
    subscriber = callbacks;
    subscriptions = reserve_memory(table.config.capacity * sizeof *subscriptions);
    guesses = reserve_memory(sizeof *guesses << GUESS_BITS);
    partition.close = close_subscription;
    partition.outlives = outlives;
    partition.domain = &partition;
    partition.pins = true;
    partition.pinned_anyway = true;
    partition.lazy = true;
    return subscriptions && guesses && cache_partition_open(&partition);
}

void subscriptions_forbid_parking(void)
{
    store_relaxed(partition.private_rights, RIGHTS_ALL);
}

/* Invalidates one entry, preferring one that has had no hit since the hand last passed. */
static void evict_one_subscription(void)
{
    for (uint32_t step = 0; step < 2 * table.last_used; step++) {
        eviction_hand = eviction_hand % table.last_used + 1;

        struct entry *entry = entry_at(eviction_hand);
        if (!entry_is_valid(entry) || entry_partition(entry) != &partition)
            continue;
        if (!(atomic_fetch_and(&entry->ref.use, (uint8_t)~USE_REFERENCED) & USE_REFERENCED)) {
            entry_invalidate(entry, CAUSE_EVICTED);
            alarm_wake();
            return;
        }
    }
}

/* The other caches have their own limits, so these entries are exempt from ours, up to half of the table. */
static struct entry *add_pending(struct range range)
{
    if (entry_count >= table.config.capacity / 2)
        evict_one_subscription();

    struct entry *entry = table_take_free();
    if (!entry)
        return NULL;
    store_relaxed(entry->start, range.start);
    store_relaxed(entry->end, range.end);
    store_relaxed(entry->node.tag_is_key, false);
    store_relaxed(entry->handle, NULL);
    store_relaxed(entry->kind, kind_of(&partition, RIGHTS_ALL));
    entry->policy = (struct entry_policy){.registered_ns = clock_ns(), .exempt = true, .subscription = true};
    store_relaxed(*subscribers_of(entry), 0);
    entry_set_pending(entry);
    return entry;
}

/* The entry counts as reused, since its end says nothing about whether our own entries pay. */
static void activate(struct entry *entry, enum watch watch)
{
    subscription_of(entry)->watch = watch;
    subscription_of(entry)->outlived_block = false;
    subscription_of(entry)->freed_ns = 0;
    subscription_of(entry)->cache_bits = 0;
    store_relaxed(entry->ref.use, USE_EVER | USE_REFERENCED);
    entry_activate(entry, BIAS_ANYONE, 0);
    entry_set_idle(entry);
    entry_count++;
}

struct entry *sentinel_begin(struct range range)
{
    table_lock();
    struct entry *sentinel = add_pending(range);
    if (sentinel && cache_change_overlaps(range)) {
        entry_set_free(sentinel);
        sentinel = NULL;
    }
    table_unlock();
    return sentinel;
}

void sentinel_end(struct entry *sentinel, enum watch watch)
{
    table_lock();
    if (watch != WATCH_NONE && sentinel->policy.pending_cause == CAUSE_NONE)
        activate(sentinel, watch);
    else
        entry_set_free(sentinel);
    table_unlock();
}

struct finding {
    bool covered;        /* A valid entry covers the range. */
    struct entry *valid; /* This one has exactly that range. */
    struct entry *stale; /* So has this one, which is invalid and still has subscribers. */
};

static struct finding find(struct range range)
{
    struct finding finding = {0};
    struct walk walk;

    for (struct entry *entry = tree_covering(&walk, range); entry; entry = tree_next(&walk)) {
        if (entry_partition(entry) != &partition)
            continue;
        finding.covered |= entry_is_valid(entry);
        if (!has_range(entry, range))
            continue;
        if (entry_is_valid(entry))
            finding.valid = entry;
        else if (*subscribers_of(entry))
            finding.stale = entry;
    }
    return finding;
}

bool sentinel_covers(struct range range)
{
    table_lock();
    const bool covered = find(range).covered;
    table_unlock();
    return covered;
}

/* The same as find(), once an entry whose subscribers saw another stamp has been invalidated. */
static struct finding find_with_stamp(struct range range, uint64_t stamp)
{
    const struct finding finding = find(range);

    if (!finding.valid || !*subscribers_of(finding.valid) || finding.valid->front_stamp == stamp)
        return finding;
    entry_invalidate_overlapping(range, CAUSE_UNMAPPED);
    alarm_wake();
    return find(range);
}

static void note_hit(struct entry *entry)
{
    cache_mark_used(entry);
    store_relaxed(*guess_for(entry_range(entry)), entry);
}

static enum subscription_status add_subscriber(struct range range, enum watch watch, uint64_t stamp,
                                               uint64_t cache_bit)
{
    const struct finding finding = find_with_stamp(range, stamp);
    struct entry *entry = finding.valid;

    if (!finding.covered)
        return SUBSCRIPTION_UNCOVERED;
    if (finding.stale)
        return SUBSCRIPTION_REFUSED;
    if (!entry) {
        entry = add_pending(range);
        if (!entry)
            return SUBSCRIPTION_REFUSED;
        activate(entry, watch);
    }
    entry->front_stamp = stamp;
    subscription_of(entry)->cache_bits |= cache_bit;
    if (*subscribers_of(entry) < UINT32_MAX)
        ++*subscribers_of(entry);
    note_hit(entry);
    return SUBSCRIPTION_ACCEPTED;
}

enum subscription_status subscription_add(struct range range, enum watch watch, uint64_t stamp,
                                          uint64_t cache_bit)
{
    if (!cache_events_await())
        return SUBSCRIPTION_REFUSED;
    table_lock();
    const enum subscription_status status = add_subscriber(range, watch, stamp, cache_bit);
    table_unlock();
    return status;
}

bool subscription_check(struct range range, uint64_t stamp)
{
    if (!cache_events_await())
        return false;
    table_lock();
    const struct finding finding = find_with_stamp(range, stamp);
    const bool holds = finding.valid && *subscribers_of(finding.valid);
    if (holds)
        note_hit(finding.valid);
    const uint64_t dropped_by = finding.stale ? subscription_of(finding.stale)->cache_bits : 0;
    /* The cache that asks is one of the subscribers. If it is the only one, nobody is left to notify. */
    if (finding.stale) {
        forget_guess(finding.stale);
        --*subscribers_of(finding.stale);
    }
    table_unlock();
    if (finding.stale)
        subscriber->dropped(dropped_by);
    return holds;
}

bool subscription_surely_holds(struct range range)
{
    if (unlikely(!cache_is_serving()))
        return false;

    struct entry *entry = load_relaxed(*guess_for(range));
    if (unlikely(!entry || !has_range(entry, range) || entry_state(entry) != ENTRY_IDLE))
        return false;
    cache_mark_used(entry);
    return true;
}

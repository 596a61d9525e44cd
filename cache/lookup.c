#include "cache/lookup.h"

#include "cache/changes.h"
#include "cache/core/admission.h"
#include "cache/core/alarm.h"
#include "cache/core/entry.h"
#include "cache/core/hints.h"
#include "cache/core/lock.h"
#include "cache/core/parts.h"
#include "cache/core/rebuild.h"
#include "cache/core/refcount.h"
#include "cache/core/table.h"
#include "cache/core/tree.h"
#include "cache/hit.h"
#include "cache/invalidate.h"

/*
 * An entry that has changed its bias owner this often is wanted by several threads, and each should have one.
 */
enum { MOST_MOVES = 4 };
enum { NEIGHBOURS_TO_ASK = 8 };

static bool same_partition(const struct entry *entry, const struct request *request)
{
    return entry_partition_id(entry) == request->partition->id;
}

static bool rights_fit(const struct entry *entry, const struct request *request)
{
    const uint32_t optional = request->spare_rights & ~(uint32_t)request->rights;

    return (entry_rights(entry) & ~optional) == request->rights;
}

static bool range_fits(const struct entry *entry, const struct request *request)
{
    const struct range range = entry_range(entry);

    if (!range_covers(range, request->range))
        return false;
    if (request->fit == FIT_COVER)
        return true;
    return range.start == request->range.start &&
           (request->fit == FIT_SAME_START || range.end == request->range.end);
}

static bool key_fits(const struct entry *entry, const struct request *request)
{
    return load_relaxed(entry->key) == request->key;
}

static bool could_fit(const struct entry *entry, const struct request *request)
{
    return same_partition(entry, request) && range_fits(entry, request) && rights_fit(entry, request) &&
           key_fits(entry, request);
}

static bool fits(const struct entry *entry, const struct request *request)
{
    return could_fit(entry, request) && (range_size(entry_range(entry)) == range_size(request->range) ||
                                         load_relaxed(entry->bias.serves_parts));
}

/* Whether the request may use the entry while somebody else holds it. */
static bool may_share(const struct entry *entry, const struct request *request)
{
    return !is_exclusive(request->partition, request->rights) &&
           load_relaxed(entry->mr_context) == request->mr_context;
}

/*
 * Notices when other threads have put all the references that this thread got. Only the bias owner gets any,
 * so the others' counts can only fall. This comes before acquiring, or two threads could wait for each other.
 */
static void refresh_idle_count(struct thread_context *self, struct entry *entry,
                               const struct request *request)
{
    struct thread_refcount *refcount = &self->refcounts[index_of(entry)];
    const uint32_t count = load_relaxed(refcount->count);

    if (load_relaxed(entry->ref.bias_owner) != self->id || count == refcount->when_idle)
        return;
    if (!may_share(entry, request) && refcount_sum(entry) == 0)
        refcount->when_idle = count;
}

static bool try_get(struct thread_context *self, struct entry *entry, const struct request *request)
{
    struct thread_refcount *refcount = &self->refcounts[index_of(entry)];
    const uint32_t count = load_relaxed(refcount->count);

    if (!fits(entry, request))
        return false;
    refresh_idle_count(self, entry, request);

    const uint16_t bias_owner = ref_begin_acquire(refcount, count, entry, refcount_needs_fence());
    /* Until now the entry could have been reused for another range, so it is compared again. */
    if ((bias_owner != self->id && bias_owner != BIAS_ANYONE) || !fits(entry, request))
        return ref_end_acquire(refcount, count, false);

    const bool sole_holder = bias_owner == self->id && count == refcount->when_idle;
    if (sole_holder)
        store_relaxed(entry->mr_context, request->mr_context);
    return ref_end_acquire(refcount, count, sole_holder || may_share(entry, request));
}

static struct entry *first_candidate(struct walk *walk, const struct request *request)
{
    if (request->fit == FIT_EXACT)
        return tree_from(walk, request->range, request->key);
    return tree_covering(walk, request->range);
}

static bool still_candidate(const struct entry *entry, const struct request *request)
{
    if (!entry)
        return false;
    return request->fit != FIT_EXACT || (range_fits(entry, request) && key_fits(entry, request));
}

#define FOR_CANDIDATES(each, walk, request)                                                                  \
    for (struct entry *each = first_candidate(walk, request); still_candidate(each, request);                \
         (each) = tree_next(walk))

static struct entry *get_by_hint(struct thread_context *self, const struct request *request)
{
    const uint32_t place = request_hint_place(request);

    for (uint32_t way = 0; way < HINT_WAYS; way++) {
        struct entry *entry = entry_at(hint_index(load_relaxed(tables.hints[place ^ way])));

        if (try_get(self, entry, request))
            return entry;
    }
    return NULL;
}

static struct entry *get_from_tree(struct thread_context *self, const struct request *request)
{
    struct walk walk;

    FOR_CANDIDATES (entry, &walk, request)
        if (try_get(self, entry, request))
            return entry;
    return NULL;
}

/*
 * Opens another thread's entry to all threads, or biases it to this one if it is neither shareable nor held.
 */
static void rebias(struct thread_context *self, struct entry *entry, const struct request *request)
{
    uint16_t owner = entry->bias.owner;
    const bool owner_ended = contexts_is_vacant(owner);
    const bool moves_too_often =
        entry->bias.moves >= MOST_MOVES && !request->partition->keyed && !owner_ended;

    if (!may_share(entry, request) && (moves_too_often || refcount_sum(entry)))
        return;
    entry_block_hits(entry);

    /* After this the old owner can no longer change `mr_context`, so may_share() is asked again. */
    const bool held = refcount_is_held(entry);
    if (may_share(entry, request) && (held || !owner_ended)) {
        owner = BIAS_ANYONE;
    } else if (!held) {
        struct thread_refcount *refcount = &self->refcounts[index_of(entry)];

        refcount->when_idle = load_relaxed(refcount->count);
        if (entry->bias.moves < MOST_MOVES)
            entry->bias.moves++;
        owner = self->id;
    }
    entry_allow_hits(entry, owner);
}

static struct entry *get_from_any_thread(struct thread_context *self, const struct request *request)
{
    struct entry *found = get_from_tree(self, request);
    struct walk walk;

    if (found)
        return found;
    FOR_CANDIDATES (entry, &walk, request) {
        if (!entry_is_valid(entry) || entry->bias.owner == self->id || !fits(entry, request))
            continue;
        rebias(self, entry, request);
        if (try_get(self, entry, request))
            return entry;
    }
    return NULL;
}

/* Lets a wider entry start to serve parts. Only one is tried, because each attempt walks its whole range. */
static struct entry *get_as_part(struct thread_context *self, const struct request *request)
{
    struct walk walk;

    FOR_CANDIDATES (entry, &walk, request) {
        if (!entry_is_valid(entry) || !could_fit(entry, request) || fits(entry, request))
            continue;
        if (!may_share(entry, request) && refcount_sum(entry))
            continue;
        if (!parts_make_way(request->partition, entry_range(entry)))
            return NULL;
        store_relaxed(entry->bias.serves_parts, true);
        if (entry->bias.owner != self->id)
            rebias(self, entry, request);
        return try_get(self, entry, request) ? entry : NULL;
    }
    return NULL;
}

static enum near nearness(const struct entry *entry, const struct request *request)
{
    if (!entry_is_valid(entry) || !same_partition(entry, request))
        return NEAR_NOTHING;
    if (!range_covers(entry_range(entry), request->range))
        return NEAR_NARROWER;
    if (!range_fits(entry, request))
        return NEAR_WIDER;
    if (request->no_extra_pins && range_size(entry_range(entry)) > range_size(request->range))
        return NEAR_NOTHING;
    if (!rights_fit(entry, request))
        return NEAR_OTHER_RIGHTS;
    if (!key_fits(entry, request))
        return NEAR_OTHER_KEY;
    return NEAR_IN_USE;
}

static enum near find_nearest(const struct request *request)
{
    enum near nearest = NEAR_NOTHING;
    struct walk walk;
    uint32_t asked = 0;

    FOR_OVERLAPPING (entry, &walk, request->range) {
        nearest = (enum near)max_u64(nearest, nearness(entry, request));
        if (++asked == NEIGHBOURS_TO_ASK)
            break;
    }
    return nearest;
}

/* The program takes a new key for each request, so these keys would stay valid for nothing. */
static void drop_unused_keys(const struct partition *partition)
{
    FOR_EACH_ENTRY (entry)
        if (entry_is_valid(entry) && entry_partition(entry) == partition && !entry_was_reused(entry))
            entry_invalidate(entry, CAUSE_CLOSED);
    alarm_wake();
}

static struct entry *get_under_lock(struct thread_context *self, const struct request *request,
                                    struct miss *miss)
{
    /*
     * The wait comes first, so that each event read by then has been applied or deferred when we get the
     * lock.
     */
    const bool up_to_date = cache_events_await();
    struct entry *entry = NULL;

    table_lock();
    const bool worth_searching = up_to_date && self && cache_may_overlap(request->range);
    if (worth_searching)
        entry = get_from_any_thread(self, request);
    if (worth_searching && !entry && request->fit != FIT_EXACT && !request->no_extra_pins)
        entry = get_as_part(self, request);
    if (!entry) {
        miss->near = worth_searching ? find_nearest(request) : NEAR_NOTHING;
        if (miss->near == NEAR_OTHER_KEY && admission_note_other_key(request))
            drop_unused_keys(request->partition);
        admission_judge(request, miss);
    }
    table_unlock();
    return entry;
}

__attribute__((flatten)) struct entry *cache_get_unlocked(struct thread_context *self,
                                                          const struct request *request)
{
    if (unlikely(!cache_is_serving()))
        return NULL;

    struct entry *entry = get_by_hint(self, request);
    if (!entry) {
        entry = get_from_tree(self, request);
        if (!entry)
            return NULL;
        hints_add(request_hint_place(request), entry);
    }
    cache_mark_used(entry);
    return entry;
}

struct entry *cache_get(const struct request *request, struct miss *miss)
{
    struct thread_context *self = thread_context_get();
    struct entry *entry = self ? cache_get_unlocked(self, request) : NULL;

    if (entry)
        return entry;
    entry = get_under_lock(self, request, miss);
    if (entry) {
        hints_add(request_hint_place(request), entry);
        cache_mark_used(entry);
    }
    return entry;
}

bool cache_seen_before(const struct request *request)
{
    table_lock();
    const bool seen = admission_seen_before(request);
    table_unlock();
    return seen;
}

static struct entry *find_handle(struct walk *walk, uintptr_t start, const void *handle)
{
    struct entry *entry = tree_from(walk, (struct range){start, start}, 0);

    for (; entry && load_relaxed(entry->start) == start; entry = tree_next(walk)) {
        /* This pairs with entry_activate(). */
        const enum entry_state state = atomic_load_explicit(&entry->ref.state, memory_order_acquire);

        if (state_is_open(state) && load_relaxed(entry->handle) == handle)
            return entry;
    }
    return NULL;
}

static struct entry *find_abandoned(const void *handle)
{
    for (struct entry *entry = entry_at(1); entry <= entry_at(table.last_abandoned); entry++)
        if (entry_state(entry) == ENTRY_ABANDONED && load_relaxed(entry->handle) == handle)
            return entry;
    return NULL;
}

struct entry *cache_find_held(uintptr_t start, const void *handle)
{
    struct walk walk;

    table_rebuild_if_forked();
    struct entry *entry = find_handle(&walk, start, handle);
    if (!tree_walk_valid(&walk)) {
        table_lock();
        entry = find_handle(&walk, start, handle);
        table_unlock();
    }
    return entry ? entry : find_abandoned(handle);
}

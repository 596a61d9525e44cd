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

/* An entry whose bias has moved this often is wanted by several threads, and each should have one. */
enum { MOST_MOVES = 4 };
enum { NEIGHBOURS_TO_ASK = 8 };
/*
 * One buffer may have thousands of entries, one for each holder. A search gives up after so many that are
 * held.
 */
enum { HELD_TO_ASK = 16 };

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
    return entry_key(entry) == request->key;
}

static bool could_fit(const struct entry *entry, const struct request *request)
{
    return same_partition(entry, request) && range_fits(entry, request) && rights_fit(entry, request) &&
           key_fits(entry, request);
}

static bool size_fits(const struct entry *entry, const struct request *request)
{
    return range_size(entry_range(entry)) == range_size(request->range) ||
           load_relaxed(entry->bias.serves_parts);
}

static bool fits(const struct entry *entry, const struct request *request)
{
    return could_fit(entry, request) && size_fits(entry, request);
}

static bool wants_it_alone(const struct request *request)
{
    return is_exclusive(request->partition, request->rights) && !request->always_shares;
}

/* Whether the request may use the entry while somebody else holds it. */
static bool may_share(const struct entry *entry, const struct request *request)
{
    return !wants_it_alone(request) && load_relaxed(entry->tag) == (uintptr_t)request->mr_context;
}

static bool try_get(struct thread_context *self, struct entry *entry, const struct request *request)
{
    /* Whoever counts the references must know of us before we can have one. */
    if (load_relaxed(entry->ref.bias_owner) == BIAS_ANYONE && self->sharer_bit && !ref_is_sharer(self, entry))
        entry->bias.sharers |= self->sharer_bit;

    const uint16_t bias_owner = ref_begin_acquire(self, entry, refcount_needs_fence());
    /* Until now the entry could have been reused for another range, so it is compared again. */
    const bool taken = ref_allows(self, entry, bias_owner) && fits(entry, request) &&
                       ref_take(self, entry, bias_owner, wants_it_alone(request),
                                tag_of(request->partition, request->key, request->mr_context));

    ref_end_acquire(self);
    return taken;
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

typedef bool get_function(struct thread_context *self, struct entry *entry, const struct request *request);

/* Tries the entries that fit from `entry` on, while `*held_left` lasts. */
static struct entry *get_from_walk(struct thread_context *self, const struct request *request,
                                   get_function *get, struct walk *walk, struct entry *entry,
                                   uint32_t *held_left)
{
    for (; *held_left && still_candidate(entry, request); entry = tree_next(walk)) {
        if (!fits(entry, request) || !entry_is_valid(entry))
            continue;
        if (get(self, entry, request))
            return entry;
        if (refcount_sum(entry))
            --*held_left;
    }
    return NULL;
}

/*
 * The hint names the entry that such a request got last. If that is still held, the one after it has waited
 * the longest, so the search goes round from there.
 */
static struct entry *get_from_tree(struct thread_context *self, const struct request *request,
                                   get_function *get)
{
    const struct range first_byte = {request->range.start, request->range.start + 1};
    const struct entry *hinted = hinted_entry(load_relaxed(tables.hints[request_hint_place(request)]));
    uint32_t held_left = HELD_TO_ASK;
    struct entry *found = NULL;
    struct walk walk;

    if (cache_surely_clear(first_byte))
        return NULL;

    struct entry *first = first_candidate(&walk, request);
    if (first && hinted != first && entry_is_valid(hinted) && fits(hinted, request)) {
        tree_skip_to(&walk, hinted);
        found = get_from_walk(self, request, get, &walk, tree_next(&walk), &held_left);
        tree_skip_to(&walk, first);
    }
    return found ? found : get_from_walk(self, request, get, &walk, first, &held_left);
}

static struct entry *get_by_hint(struct thread_context *self, const struct request *request)
{
    const uint32_t place = request_hint_place(request);

    for (uint32_t way = 0; way < HINT_WAYS; way++) {
        struct entry *entry = hinted_entry(load_relaxed(tables.hints[place ^ way]));

        if (fits(entry, request) && try_get(self, entry, request))
            return entry;
    }
    return NULL;
}

/* Opens another thread's entry to all threads, or biases it to this one if neither shareable nor held. */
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
        refcount_reset(entry);
        if (entry->bias.moves < MOST_MOVES)
            entry->bias.moves++;
        owner = self->id;
    }
    entry_allow_hits(entry, owner);
}

/* A thread with no count of its own takes its reference as the opposite of the put that will follow. */
static bool try_get_locked(struct thread_context *self, struct entry *entry, const struct request *request)
{
    if (self->sharer_bit || entry->bias.owner != BIAS_ANYONE)
        return try_get(self, entry, request);
    if (!may_share(entry, request))
        return false;
    entry->ref.foreign_puts--;
    return true;
}

static bool try_get_from_any_thread(struct thread_context *self, struct entry *entry,
                                    const struct request *request)
{
    if (try_get_locked(self, entry, request))
        return true;
    if (entry->bias.owner == self->id)
        return false;
    rebias(self, entry, request);
    return try_get_locked(self, entry, request);
}

/* A provider's own cache would have served a part from a wider region too. */
static bool has_room_to_serve_parts(const struct entry *entry)
{
    const struct partition *partition = entry_partition(entry);

    return partition->pinned_anyway || parts_have_room(partition, entry_range(entry));
}

static bool make_way_to_serve_parts(const struct entry *entry)
{
    const struct partition *partition = entry_partition(entry);

    return partition->pinned_anyway ||
           (has_room_to_serve_parts(entry) && parts_make_way(partition, entry_range(entry)));
}

/* Lets a wider entry start to serve parts. Only one is tried, because each attempt walks its whole range. */
static struct entry *get_as_part(struct thread_context *self, const struct request *request)
{
    uint32_t fitting = 0;
    struct walk walk;

    for (struct entry *entry = first_candidate(&walk, request); entry && fitting < HELD_TO_ASK;
         entry = tree_next(&walk)) {
        fitting += fits(entry, request);
        if (!entry_is_valid(entry) || !could_fit(entry, request) || fits(entry, request))
            continue;
        if (!may_share(entry, request) && refcount_sum(entry))
            continue;
        if (!make_way_to_serve_parts(entry))
            return NULL;
        entry_set_serves_parts(entry, true);
        if (entry->bias.owner != self->id)
            rebias(self, entry, request);
        return try_get_locked(self, entry, request) ? entry : NULL;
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
    if (!size_fits(entry, request) && !has_room_to_serve_parts(entry))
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
        entry = get_from_tree(self, request, try_get_from_any_thread);
    if (worth_searching && !entry && request->fit != FIT_EXACT)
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
        entry = get_from_tree(self, request, try_get);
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
    struct entry *entry = self && !request->tried_unlocked ? cache_get_unlocked(self, request) : NULL;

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

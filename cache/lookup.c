/* Finding an entry for a request: by hint, then by a walk with no lock, and last under the lock. */
#include "cache/table.h"
#include "cache/tree.h"

/* An entry that has changed hands this often is wanted by several threads, and each is better off with its
 * own. */
enum { MOST_MOVES = 4, NEIGHBOURS_TO_ASK = 8 };

static bool same_space(const struct entry *entry, const struct request *request)
{
    return peek(entry->kind) >> 6 == request->space->id;
}

static bool rights_fit(const struct entry *entry, const struct request *request)
{
    return (peek(entry->kind) & RIGHTS_ALL & ~(uint32_t)(request->spare_rights & ~request->rights)) ==
           request->rights;
}

static bool range_fits(const struct entry *entry, const struct request *request)
{
    const struct range range = entry_range(entry);
    return range_covers(range, request->range) &&
           (request->fit == FIT_COVER || range.start == request->range.start) &&
           (request->fit != FIT_EXACT || range.end == request->range.end);
}

static bool fits(const struct entry *entry, const struct request *request)
{
    return same_space(entry, request) && range_fits(entry, request) && rights_fit(entry, request) &&
           peek(entry->key) == request->key;
}

static bool may_share(const struct entry *entry, const struct request *request)
{
    return !request->space->exclusive && peek(entry->tag) == request->tag;
}

/*
 * Notices that other threads have returned the owner's leases. Only the owner takes any, so their shares can
 * only fall. This comes before the probe, or two threads could each wait for the other's.
 */
static void recount_own(struct holder *self, struct entry *entry, const struct request *request)
{
    struct share *share = &self->shares[index_of(entry)];
    if (peek(entry->gate) == self->id && peek(share->count) != share->when_idle &&
        !may_share(entry, request) && holders_count(entry) == 0)
        share->when_idle = peek(share->count);
}

static bool try_lease(struct holder *self, struct entry *entry, const struct request *request)
{
    struct share *share = &self->shares[index_of(entry)];
    const uint32_t count = peek(share->count);

    if (!fits(entry, request))
        return false;
    recount_own(self, entry, request);
    const uint16_t gate = lease_probe(share, count, entry, holders_need_fence());
    const bool admitted = (gate == self->id || gate == GATE_ANYONE) && fits(entry, request);
    const bool alone = admitted && gate == self->id && count == share->when_idle;
    if (alone)
        poke(entry->tag, request->tag);
    return lease_conclude(share, count, alone || (admitted && may_share(entry, request)));
}

static struct entry *first_candidate(struct walk *walk, const struct request *request)
{
    return request->fit == FIT_EXACT ? tree_from(walk, request->range, request->key)
                                     : tree_covering(walk, request->range);
}

static bool still_candidate(const struct entry *entry, const struct request *request)
{
    return entry &&
           (request->fit != FIT_EXACT || (range_fits(entry, request) && peek(entry->key) == request->key));
}

#define FOR_CANDIDATES(each, walk, request)                                                                  \
    for (struct entry *each = first_candidate(walk, request); still_candidate(each, request);                \
         (each) = tree_next(walk))

static struct entry *lease_hinted(struct holder *self, const struct request *request)
{
    const uint32_t place = request_hint_place(request);
    for (uint32_t way = 0; way < HINT_WAYS; way++) {
        struct entry *entry = entry_at(hint_index(peek(layout.hints[place ^ way])));
        if (try_lease(self, entry, request))
            return entry;
    }
    return NULL;
}

static struct entry *lease_from_tree(struct holder *self, const struct request *request)
{
    struct walk walk;
    FOR_CANDIDATES (entry, &walk, request)
        if (try_lease(self, entry, request))
            return entry;
    return NULL;
}

/* Opens another thread's entry to all, or makes it ours if it cannot be shared and nobody holds it. */
static void take_over(struct holder *self, struct entry *entry, const struct request *request)
{
    const bool worn = entry->moves >= MOST_MOVES && !request->space->keyed && !holder_vacant(entry->owner);
    uint16_t owner = entry->owner;

    if (!may_share(entry, request) && (worn || holders_count(entry)))
        return;
    table_shut_gate(entry);
    const bool held = holders_remain(entry); /* after which the old owner can no longer change the tag */
    if (may_share(entry, request) && (held || !holder_vacant(owner))) {
        owner = GATE_ANYONE;
    } else if (!held) {
        struct share *share = &self->shares[index_of(entry)];
        share->when_idle = peek(share->count);
        entry->moves = (uint8_t)smaller(entry->moves + 1U, MOST_MOVES);
        owner = self->id;
    }
    table_open_gate(entry, owner);
}

static struct entry *lease_locked(struct holder *self, const struct request *request)
{
    struct walk walk;
    struct entry *found = lease_from_tree(self, request);

    if (found)
        return found;
    FOR_CANDIDATES (entry, &walk, request) {
        if (!entry_live(entry) || entry->owner == self->id || !fits(entry, request))
            continue;
        take_over(self, entry, request);
        if (try_lease(self, entry, request))
            return entry;
    }
    return NULL;
}

static enum near nearness(const struct entry *entry, const struct request *request)
{
    if (!entry_live(entry) || !same_space(entry, request))
        return NEAR_NOTHING;
    if (!range_fits(entry, request))
        return range_covers(entry_range(entry), request->range) ? NEAR_WIDER : NEAR_NARROWER;
    if (!rights_fit(entry, request))
        return NEAR_OTHER_RIGHTS;
    return peek(entry->key) != request->key ? NEAR_OTHER_KEY : NEAR_IN_USE;
}

static enum near find_nearest(const struct request *request)
{
    struct walk walk;
    enum near nearest = NEAR_NOTHING;
    uint32_t asked = 0;

    FOR_OVERLAPPING (entry, &walk, request->range) {
        nearest = (enum near)larger(nearest, nearness(entry, request));
        if (++asked == NEIGHBOURS_TO_ASK)
            break;
    }
    return nearest;
}

static struct entry *lookup_locked(struct holder *self, const struct request *request, struct miss *miss)
{
    /* The wait comes first: whatever the reader has read by then is applied or queued when we get the lock.
     */
    const bool informed = change_await_events();

    table_lock();
    const bool overlapped = informed && self && cache_may_overlap(request->range);
    struct entry *entry = overlapped ? lease_locked(self, request) : NULL;
    if (!entry) {
        *miss = (struct miss){.near = overlapped ? find_nearest(request) : NEAR_NOTHING};
        policy_admit(request, miss);
    }
    table_unlock();
    return entry;
}

__attribute__((flatten)) struct entry *cache_lookup_unlocked(struct holder *self,
                                                             const struct request *request)
{
    if (unlikely(!lease_serving()))
        return NULL;

    struct entry *entry = lease_hinted(self, request);
    if (!entry) {
        entry = lease_from_tree(self, request);
        if (!entry)
            return NULL;
        index_hint(request_hint_place(request), entry);
    }
    lease_touch(entry);
    return entry;
}

struct entry *cache_lookup(const struct request *request, struct miss *miss)
{
    struct holder *self = holder_self();
    struct entry *entry = self ? cache_lookup_unlocked(self, request) : NULL;

    if (!entry && (entry = lookup_locked(self, request, miss))) {
        index_hint(request_hint_place(request), entry);
        lease_touch(entry);
    }
    return entry;
}

static struct entry *find_handle(struct walk *walk, uintptr_t start, const void *handle)
{
    for (struct entry *entry = tree_from(walk, (struct range){start, start}, 0);
         entry && peek(entry->start) == start; entry = tree_next(walk)) {
        if (state_is_open(atomic_load(&entry->state)) && peek(entry->handle) == handle)
            return entry;
    }
    return NULL;
}

struct entry *cache_find_held(uintptr_t start, const void *handle)
{
    struct walk walk;

    cache_ready();
    struct entry *entry = find_handle(&walk, start, handle);
    if (!tree_walk_valid(&walk)) {
        table_lock();
        entry = find_handle(&walk, start, handle);
        table_unlock();
    }
    for (uint32_t index = 1; !entry && index <= table.last_abandoned; index++)
        if (peek(entry_at(index)->state) == ENTRY_ABANDONED && peek(entry_at(index)->handle) == handle)
            entry = entry_at(index);
    return entry;
}

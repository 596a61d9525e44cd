/* From a request that missed to a new entry. */
#include "cache/table.h"
#include "cache/tree.h"

/* Each miss closes more than it adds, so the dead cannot pile up behind a starved reaper. */
enum { CLOSES_PER_MISS = 2 };

static struct entry *take_free_entry(void)
{
    if (table.free_list) {
        struct entry *entry = entry_at(table.free_list);
        table.free_list = entry->next;
        return entry;
    }
    if (table.high + 1 >= table.config.capacity)
        return NULL;

    struct entry *entry = entry_at(++table.high);
    const uintptr_t into_page = (uintptr_t)entry % HUGE_PAGE;
    if (into_page < sizeof *entry)
        sys_make_huge((char *)entry - into_page - HUGE_PAGE, HUGE_PAGE);
    return entry;
}

static enum begun publish(struct entry *entry, const struct request *request, struct range range)
{
    poke(entry->start, range.start);
    poke(entry->end, range.end);
    poke(entry->key, request->key);
    poke(entry->kind, kind_of(request->space, request->rights));
    entry->counter = hit_counter(request->space->id, size_class(range_size(range)));
    poke(entry->state, ENTRY_PENDING);
    entry->cause = CAUSE_NONE;
    entry->moves = 0;
    entry->kept = entry->idled = false;
    entry->writable = request->rights & RIGHT_REMOTE_WRITE;
    table_link(entry);
    if (change_in_flight(range)) {
        table_remove(entry);
        return BEGUN_CHANGING;
    }
    policy_begin(entry, request);
    return BEGUN;
}

enum begun cache_begin(const struct request *request, struct range range, size_t merge_limit,
                       struct entry **entry)
{
    if (!holder_self() || !reaper_start())
        return BEGUN_NO_ROOM;

    const uint64_t now = clock_ns();
    table_lock();
    reaper_catch_up(CLOSES_PER_MISS);
    if (merge_limit)
        range = merge_plan(request, range, merge_limit);
    *entry = take_free_entry();
    const enum begun begun = *entry ? publish(*entry, request, range) : BEGUN_NO_ROOM;
    if (begun == BEGUN)
        (*entry)->born_ns = now;
    table_unlock();
    return begun;
}

bool cache_absorb(struct entry *entry, uint8_t rights)
{
    struct walk walk;

    table_lock();
    FOR_OVERLAPPING (old, &walk, entry_range(entry))
        if (entry->cause == CAUSE_NONE && peek(old->kind) == kind_of(space_of(entry), rights) &&
            entry_live(old) && range_covers(entry_range(entry), entry_range(old)))
            table_kill(old, CAUSE_ABSORBED);
    table_close_dead(table.entries);
    const bool intact = entry->cause == CAUSE_NONE;
    table_unlock();
    return intact;
}

bool cache_commit(struct entry *entry, const struct request *request, uint8_t rights)
{
    struct holder *self = holder_current();
    struct share *share = &self->shares[index_of(entry)];

    table_lock();
    const bool intact = entry->cause == CAUSE_NONE;
    if (intact) {
        share->when_idle = peek(share->count);
        poke(share->count, share->when_idle + LEASE);
        poke(entry->kind, kind_of(space_of(entry), rights));
        poke(entry->tag, request->tag);
        poke(entry->use, entry->returning ? USE_REFERENCED : 0);
        atomic_store(&entry->state, ENTRY_BUSY); /* pairs with find_handle() */
        table_open_gate(entry, self->id);
        index_hint(request_hint_place(request), entry);
    }
    table_unlock();
    return intact;
}

void cache_abort(struct entry *entry)
{
    table_lock();
    table_remove(entry);
    table_unlock();
}

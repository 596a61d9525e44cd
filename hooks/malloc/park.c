#include "hooks/malloc/park.h"

#include "base/lock.h"
#include "cache/blocks.h"
#include "cache/reaper.h"
#include "cache/start.h"
#include "hooks/malloc/chunk.h"
#include "hooks/malloc/park_rules.h"
#include "hooks/malloc/renew.h"
#include "hooks/malloc/size_history.h"
#include "hooks/malloc/tracking.h"
#include "hooks/malloc/unparked.h"
#include "hooks/mmap/reclaim.h"
#include "hooks/watch/config.h"
#include "hooks/watch/selftest.h"

#include <sys/resource.h>

/* A parked block is unpinned within 250 ms. The reaper has the rest of that time to close its entries. */
#define PARK_NS (240 * MILLISECOND)

#define NO_BLOCK ((struct range){0, 0})

struct slot {
    struct range block; /* It starts at 0 in an empty slot. */
    uint64_t deadline_ns;
    uint32_t idle_turns; /* How many owners in a row have not registered it. */
    bool cheap_to_zero;  /* Zeroing this parked block makes no more resident than calloc would. */
    bool in_heap;        /* It lies in a heap of glibc's. */
    bool in_cached_heap; /* A provider's own cache would keep this parked block registered. */
    bool may_be_wasted;  /* Its pages count against a limit if its next owner does not register them. */
    enum taker taker;
};

DEFINE_LOCK(park_lock);

/* A child inherits the parked blocks with the rest of the heap, and goes on to reuse or free them. */
static INHERITED struct slot parked[MAX_PARKED];
static INHERITED _Atomic uint64_t parked_bytes;
static INHERITED _Atomic size_t smallest_request = SIZE_MAX; /* No parked block fits a smaller one. */
static INHERITED _Atomic uint64_t fitting_size_bits; /* Nor one whose size_bit() is not among these. */

static INHERITED struct size_history size_history;
static INHERITED _Atomic uint64_t next_deadline_ns = NEVER;

/* A child finds the lock free, so this is how it learns that the lists were being changed at the fork. */
static INHERITED atomic_bool lists_changing;

static PER_PROCESS _Atomic uint64_t parked_total;
static PER_PROCESS _Atomic uint64_t unparked_total;

static void lock_park(void)
{
    cache_reinit_after_fork(); /* In a child of _Fork or clone, this runs drop_half_changed_list(). */
    lock_acquire(&park_lock);
    store_relaxed(lists_changing, true);
    atomic_thread_fence(memory_order_release); /* A child that sees any change to the lists sees the flag. */
}

static void unlock_park(void)
{
    atomic_store_explicit(&lists_changing, false, memory_order_release);
    lock_release(&park_lock);
}

/* It is better to leak the parked blocks than to hand out a wrong one. The other lists hold only hints. */
static void drop_half_changed_list(void)
{
    if (!lists_changing)
        return;
    for (uint32_t i = 0; i < MAX_PARKED; i++)
        parked[i].block.start = 0;
    parked_bytes = 0;
    reclaim_set_parked(0);
    lists_changing = false;
}
AFTER_FORK(drop_half_changed_list);

static bool is_empty(const struct slot *slot)
{
    return slot->block.start == 0;
}

/* For a large block this is half of what the first owner asked for, which the allocator may have rounded up
 * to a page. */
static size_t smallest_request_for(struct range block)
{
    const size_t size = range_size(block);

    /* The free of a small block may go unseen, so its slack cannot be counted and must be small. */
    if (size < LARGE_BLOCK)
        return size - size / 4;
    return size / 2 - min_u64(size / 8, sys_page_size());
}

static bool has_size_for(const struct slot *slot, size_t size)
{
    return size <= range_size(slot->block) && size >= smallest_request_for(slot->block);
}

/* Works out everything that is read without the lock anew from the lists. */
static void update_summary(void)
{
    uint64_t bytes = 0;
    uint64_t cached_heap_bytes = 0;
    size_t smallest = SIZE_MAX;
    uint64_t size_bits = 0;

    ASSERT_LOCKED(&park_lock);
    for (const struct slot *slot = parked; slot < parked + MAX_PARKED; slot++) {
        if (!is_empty(slot)) {
            bytes += range_size(slot->block);
            if (slot->in_cached_heap)
                cached_heap_bytes += range_size(slot->block);
            smallest = min_u64(smallest, smallest_request_for(slot->block));
            size_bits |= 2 * size_bit(range_size(slot->block)) - size_bit(smallest_request_for(slot->block));
        }
    }
    store_relaxed(parked_bytes, bytes);
    store_relaxed(smallest_request, smallest);
    store_relaxed(fitting_size_bits, size_bits);

    /* While much is parked, every allocation takes the slow path, so that the demand for memory is seen. */
    const bool counts_demand = hooks_config.parking == PARK_RECURRING && !hooks_config.observe;
    const uint64_t yielding_bytes = bytes - min_u64(cached_heap_bytes, cached_heap_allowance());
    if (counts_demand)
        reclaim_set_parked(yielding_bytes);
    if (counts_demand && yielding_bytes > SPARE_BYTES) {
        smallest = 1;
        size_bits = UINT64_MAX;
    }
    store_relaxed(slow_size_bits, size_bits);
    smallest = min_u64(smallest, least_recorded_size());
    if (load_relaxed(slow_path_size) != smallest)
        store_relaxed(slow_path_size, smallest);
}

static struct range remove_parked(struct slot *slot)
{
    const struct range block = slot->block;

    ASSERT(!is_empty(slot));
    slot->block.start = 0;
    update_summary();
    return block;
}

static bool is_limited(int resource)
{
    struct rlimit limit = {0};

    SYS(prlimit64, 0, resource, NULL, &limit);
    return limit.rlim_cur != RLIM_INFINITY;
}

/* libc maps stacks and libraries where no hook could retry, so little is parked under an address limit. */
static bool has_room_for(struct range block)
{
    const uint64_t bytes = parked_bytes + range_size(block);

    if (bytes > hooks_config.largest_parked)
        return false;
    return bytes <= SPARE_BYTES || (!is_limited(RLIMIT_AS) && !is_limited(RLIMIT_DATA));
}

/* Returns false if there is no slot for the block, or no room for its bytes. */
static bool add_parked(const struct slot *added)
{
    ASSERT_LOCKED(&park_lock);
    if (added->may_be_wasted && unparked_wasted_bytes() > SPARE_BYTES + range_size(added->block))
        return false;
    if (!has_room_for(added->block))
        return false;
    for (struct slot *slot = parked; slot < parked + MAX_PARKED; slot++) {
        if (is_empty(slot)) {
            *slot = *added;
            if (!block_is_large_mapping(added->block) &&
                size_history_shows_other_takers(&size_history, range_size(added->block)))
                slot->taker = TAKER_ANY;
            parked_total++;
            update_summary();
            return true;
        }
    }
    return false;
}

void park_forget(struct range block)
{
    if (likely(!unparked_may_be_charged(block)) || range_size(block) < LARGE_BLOCK)
        return;

    uint32_t idle_turns;
    lock_park();
    unparked_remove(block, &idle_turns);
    unlock_park();
}

/* Whether a block that would have served had been parked, for other takers, when this one was registered. */
static bool passed_over_a_parked_block(struct range block, uint64_t registered_ns)
{
    ASSERT_LOCKED(&park_lock);
    for (const struct slot *slot = parked; slot < parked + MAX_PARKED; slot++)
        if (!is_empty(slot) && slot->deadline_ns < registered_ns + PARK_NS &&
            has_size_for(slot, range_size(block)))
            return true;
    return false;
}

/* Adds this free to the size history, and returns whether the block is likely to be wanted again. */
static bool note_free(struct range block, uint64_t registered_ns, uint64_t now_ns, uint32_t *idle_turns)
{
    lock_park();
    const bool was_unparked = unparked_remove(block, idle_turns);
    const struct freed_block freed = {
        .size = range_size(block),
        .registered_ns = registered_ns,
        .freed_ns = now_ns,
        .was_unparked = was_unparked,
        .passed_over = !was_unparked && passed_over_a_parked_block(block, registered_ns),
    };
    if (!was_unparked)
        unparked_suspect_due_by(registered_ns + PARK_NS + CYCLE_NS);

    const bool recurs = size_history_note_free(&size_history, &freed);
    unlock_park();
    return recurs;
}

/*
 * A heap cannot shrink if only some of its blocks are freed, so at the limit all are. If it then does not
 * shrink either, parking costs nothing, and the limit is lifted for this size.
 */
static bool give_up_at_heap_limit(struct range block, uint64_t limit, uint64_t now_ns)
{
    uint64_t bytes = 0;

    if (load_relaxed(parked_bytes) < limit)
        return false;
    lock_park();
    for (const struct slot *slot = parked; slot < parked + MAX_PARKED; slot++)
        if (!is_empty(slot) && slot->in_heap)
            bytes += range_size(slot->block);

    const uint64_t restarted_ns = size_history_restarted_ns(&size_history, range_size(block));
    const bool gives_up = bytes >= limit && !heap_has_not_shrunk_since(block, restarted_ns);
    if (gives_up)
        size_history_restart(&size_history, range_size(block), now_ns);
    unlock_park();
    return gives_up && park_release_all();
}

static uint64_t parking_deadline(uint64_t now_ns)
{
    if (hooks_config.parking != PARK_ALWAYS)
        return now_ns + PARK_NS;
    if (hooks_config.park_always_ns == NEVER)
        return NEVER;
    return now_ns + hooks_config.park_always_ns;
}

bool park_offer(struct range block)
{
    if (hooks_config.parking == PARK_NEVER || !selftest_sees_free())
        return false;

    const struct survey survey = cache_survey(block);
    if (!entries_allow_parking(&survey))
        return false;
    /* A guarded cache keeps its regions on the heap anyway, and parking would scatter the later blocks. */
    if (!survey.ends_at_free && is_in_glibc_heap(block))
        return false;

    const uint64_t now_ns = clock_ns();
    uint32_t idle_turns = 0;
    const bool recurs = note_free(block, survey.newest_ns, now_ns, &idle_turns);
    idle_turns = survey.used ? 0 : idle_turns + 1;

    const bool by_choice = hooks_config.parking != PARK_ALWAYS;
    const enum taker taker = taker_learn(block);
    if (block_is_large_mapping(block) && taker == TAKER_REGISTERING_THREAD)
        return false;
    if (by_choice && (!recurs || !block_is_worth_another_turn(block, idle_turns)))
        return false;
    if (by_choice && block_may_hold_up_heap(block, &survey, now_ns))
        return false;
    if (give_up_at_heap_limit(block, heap_parking_limit(block, &survey), now_ns))
        return false;
    if (!block_renew(block))
        return false;

    const uint64_t deadline_ns = parking_deadline(now_ns);
    const struct slot slot = {
        .block = block,
        .deadline_ns = deadline_ns,
        .idle_turns = idle_turns,
        .cheap_to_zero = block_is_cheap_to_zero(block, &survey),
        .in_heap = is_in_glibc_heap(block),
        .in_cached_heap = survey.under_cover && is_in_glibc_heap(block),
        .may_be_wasted = block_may_be_wasted(block, &survey),
        .taker = taker,
    };
    lock_park();
    const bool added = add_parked(&slot);
    const bool expires_first = added && deadline_ns < next_deadline_ns;
    if (expires_first)
        next_deadline_ns = deadline_ns;
    unlock_park();
    if (expires_first)
        cache_wake_reaper();
    return added;
}

/*
 * The program may later give the allocator's own sized free the size that it asked for, which must then be of
 * the block's size class. Returns the size of that class, or 0 if the allocator does not care.
 */
static size_t required_block_size(size_t size, size_t alignment)
{
    int flags = 0;

    if (!next_allocator.class_size || !size)
        return 0;
    if (alignment > _Alignof(max_align_t))
        flags = __builtin_ctzl(alignment); /* This is MALLOCX_ALIGN(alignment). */
    return next_allocator.class_size(size, flags);
}

static bool fits(const struct slot *slot, const struct allocation *allocation, size_t required_size)
{
    const size_t block_size = range_size(slot->block);

    if (is_empty(slot) || !has_size_for(slot, allocation->size))
        return false;
    if (slot->block.start % allocation->alignment != 0 || (allocation->zeroed && !slot->cheap_to_zero))
        return false;
    if (!taker_admits(slot->taker, allocation->origin))
        return false;
    if (required_size)
        return block_size == required_size;
    return unparked_has_room_for_slack(slot->block, allocation->size);
}

/*
 * The largest block that fits is the best. Where sizes vary it then serves them all, whereas it would expire
 * if it were kept for the rare request that needs it.
 */
static struct slot *find_best_fit(const struct allocation *allocation, size_t required_size)
{
    struct slot *best = NULL;

    ASSERT_LOCKED(&park_lock);
    for (struct slot *slot = parked; slot < parked + MAX_PARKED; slot++)
        if (fits(slot, allocation, required_size) &&
            (!best || range_size(slot->block) > range_size(best->block)))
            best = slot;
    return best;
}

/* Moves a block from one list to the other, if there is room. */
static struct range unpark(struct slot *from, size_t size, bool review)
{
    const uint64_t review_ns = review ? from->deadline_ns + CYCLE_NS : NEVER;

    /* An observed program has its own block, which has no slack. */
    if (hooks_config.observe)
        size = range_size(from->block);
    if (!unparked_add(from->block, size, from->may_be_wasted, from->idle_turns, review_ns))
        return NO_BLOCK;
    unparked_total++;
    return remove_parked(from);
}

struct range park_take(const struct allocation *allocation, bool review)
{
    struct range block = NO_BLOCK;

    if (allocation->size < load_relaxed(smallest_request) || allocation->size > load_relaxed(parked_bytes) ||
        !(size_bit(allocation->size) & load_relaxed(fitting_size_bits)))
        return NO_BLOCK;

    const size_t required_size = required_block_size(allocation->size, allocation->alignment);
    lock_park();
    struct slot *best = find_best_fit(allocation, required_size);
    if (best)
        block = unpark(best, max_u64(allocation->size, required_size), review);
    unlock_park();
    return block;
}

/* The table's lock is taken for each block, and `park_lock` must not be held then. */
static void review_unparked(uint64_t now_ns)
{
    struct range block;

    lock_park();
    while (unparked_take_due_review(now_ns, &block)) {
        unlock_park();
        const bool in_use = cache_drop_unreferenced(block);
        lock_park();
        unparked_end_review(block, in_use);
    }
    unlock_park();
}

static void update_next_deadline(void)
{
    uint64_t earliest_ns = unparked_next_review_ns();

    ASSERT_LOCKED(&park_lock);
    for (uint32_t i = 0; i < MAX_PARKED; i++)
        if (!is_empty(&parked[i]))
            earliest_ns = min_u64(earliest_ns, parked[i].deadline_ns);
    next_deadline_ns = earliest_ns;
}

/* Takes out one parked block whose time is up. With NEVER it takes any, and the size history stays. */
static bool take_expired(uint64_t now_ns, struct range *block)
{
    bool found = false;

    lock_park();
    for (struct slot *slot = parked; slot < parked + MAX_PARKED && !found; slot++) {
        found = !is_empty(slot) && slot->deadline_ns <= now_ns;
        if (found)
            *block = remove_parked(slot);
    }
    if (found && now_ns != NEVER)
        size_history_note_expiry(&size_history, range_size(*block), PARK_NS, now_ns);
    update_next_deadline();
    unlock_park();
    return found;
}

/* The blocks are taken one at a time, because `park_lock` must not be held while one is freed. */
static void end_parking_until(uint64_t now_ns)
{
    struct range block;

    while (take_expired(now_ns, &block))
        block_policy->end_parking(block);
}

uint64_t park_expire(uint64_t now_ns)
{
    if (reclaim_begin_round())
        park_release_all();
    if (next_deadline_ns > now_ns)
        return next_deadline_ns;
    review_unparked(now_ns);
    end_parking_until(now_ns);
    return next_deadline_ns;
}

bool park_release_all(void)
{
    if (!load_relaxed(parked_bytes))
        return false;
    end_parking_until(NEVER);
    return true;
}

struct park_counts park_counts(void)
{
    return (struct park_counts){parked_total, unparked_total};
}

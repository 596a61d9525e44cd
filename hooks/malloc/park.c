#include "hooks/malloc/park.h"

#include "base/lock.h"
#include "cache/blocks.h"
#include "cache/reaper.h"
#include "cache/start.h"
#include "hooks/malloc/chunk.h"
#include "hooks/malloc/policy.h"
#include "hooks/malloc/size_history.h"
#include "hooks/malloc/tracking.h"
#include "hooks/mmap/fork_pins.h"
#include "hooks/watch/config.h"
#include "hooks/watch/selftest.h"
#include "hooks/watch/verdict.h"

/* A parked block is unpinned within 250 ms. The reaper has the rest of that time to close its entries. */
#define PARK_NS (240 * MILLISECOND)

#define NO_BLOCK ((struct range){0, 0})

struct slot {
    struct range block; /* It starts at 0 in an empty slot. */
    uint64_t deadline_ns;
};

DEFINE_LOCK(park_lock);

/* A child inherits the parked blocks with the rest of the heap, and goes on to reuse or free them. */
static INHERITED struct slot parked[MAX_PARKED];
static INHERITED _Atomic uint32_t parked_now;

/*
 * The blocks that were handed out again. If one comes back, it may be parked however old its entries are. But
 * it may have gone to a use that needs no registration, so it is reviewed at its deadline. A slot whose
 * deadline is NEVER awaits no review, and may be overwritten.
 */
static INHERITED struct slot unparked[MAX_PARKED];
static INHERITED uint32_t next_unparked;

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
    parked_now = 0;
    lists_changing = false;
}
AFTER_FORK(drop_half_changed_list);

static bool is_empty(const struct slot *slot)
{
    return slot->block.start == 0;
}

/* This is half of what the first owner asked for, which the allocator may have rounded up to a page. */
static size_t smallest_request_for(struct range block)
{
    const size_t size = range_size(block);

    return size / 2 - min_u64(size / 8, sys_page_size());
}

static struct range remove_parked(struct slot *slot)
{
    const struct range block = slot->block;

    ASSERT_LOCKED(&park_lock);
    ASSERT(!is_empty(slot) && parked_now > 0);
    slot->block.start = 0;
    parked_now--;
    return block;
}

/* Returns false if there is no slot for the block, or if it would exceed the limit on bytes. */
static bool add_parked(struct range block, uint64_t deadline_ns)
{
    struct slot *empty = NULL;
    uint64_t bytes = range_size(block);

    ASSERT_LOCKED(&park_lock);
    for (struct slot *slot = parked; slot < parked + MAX_PARKED; slot++) {
        if (!is_empty(slot))
            bytes += range_size(slot->block);
        else if (!empty)
            empty = slot;
    }
    if (!empty || bytes > hooks_config.largest_parked)
        return false;
    *empty = (struct slot){block, deadline_ns};
    parked_now++;
    parked_total++;
    store_relaxed(slow_path_size, min_u64(load_relaxed(slow_path_size), smallest_request_for(block)));
    return true;
}

/* Returns whether the block was on the list. */
static bool remove_unparked(struct range block)
{
    ASSERT_LOCKED(&park_lock);
    for (struct slot *slot = unparked; slot < unparked + MAX_PARKED; slot++) {
        if (slot->block.start == block.start) {
            slot->block.start = 0;
            return true;
        }
    }
    return false;
}

static bool entries_allow_parking(const struct survey *survey)
{
    if (!survey->inside || survey->held)
        return false;
    return hooks_config.parking == PARK_ALWAYS || (!survey->exposed && !survey->revoking);
}

/* Adds this free to the size history, and returns whether the block is likely to be wanted again. */
static bool note_free(struct range block, uint64_t registered_ns, uint64_t now_ns)
{
    lock_park();
    const struct freed_block freed = {
        .size = range_size(block),
        .registered_ns = registered_ns,
        .freed_ns = now_ns,
        .was_unparked = remove_unparked(block),
    };
    const bool recurs = size_history_note_free(&size_history, &freed);
    unlock_park();
    return recurs;
}

static bool pages_allow_parking(struct range block)
{
    /* The program may count on free to undo its own mprotect, mmap or madvise within a large block. */
    if (!range_is_private(block))
        return false;
    return !(is_mapped_chunk((void *)block.start) && pins_hidden_from_children());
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

    const uint64_t now_ns = clock_ns();
    const bool wanted = hooks_config.parking == PARK_ALWAYS || note_free(block, survey.newest_ns, now_ns);
    if (!wanted || !pages_allow_parking(block))
        return false;

    const uint64_t deadline_ns = parking_deadline(now_ns);
    lock_park();
    const bool added = add_parked(block, deadline_ns);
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

static struct slot *find_best_fit(size_t size, size_t alignment, size_t required_size)
{
    struct slot *best = NULL;

    ASSERT_LOCKED(&park_lock);
    for (struct slot *slot = parked; slot < parked + MAX_PARKED; slot++) {
        const size_t block_size = range_size(slot->block);

        if (is_empty(slot) || size > block_size || size < smallest_request_for(slot->block))
            continue;
        if (slot->block.start % alignment != 0 || (required_size && block_size != required_size))
            continue;
        if (!best || block_size < range_size(best->block))
            best = slot;
    }
    return best;
}

static struct slot *find_spare_unparked_slot(void)
{
    ASSERT_LOCKED(&park_lock);
    for (uint32_t tries = 0; tries < MAX_PARKED; tries++) {
        struct slot *slot = &unparked[next_unparked++ % MAX_PARKED];

        if (is_empty(slot) || slot->deadline_ns == NEVER)
            return slot;
    }
    return NULL;
}

/* Moves a block from one list to the other, if there is room. */
static struct range unpark(struct slot *from, bool review)
{
    struct slot *to = find_spare_unparked_slot();

    if (!to)
        return NO_BLOCK;
    to->deadline_ns = review ? from->deadline_ns + CYCLE_NS : NEVER;
    to->block = remove_parked(from);
    unparked_total++;
    return to->block;
}

struct range park_take(size_t size, size_t alignment, bool review)
{
    struct range block = NO_BLOCK;

    if (!load_relaxed(parked_now))
        return NO_BLOCK;

    const size_t required_size = required_block_size(size, alignment);
    lock_park();
    struct slot *best = find_best_fit(size, alignment, required_size);
    if (best)
        block = unpark(best, review);
    unlock_park();
    return block;
}

/* Finds one unparked block whose new owner has had time to use it, and marks it as reviewed. */
static bool take_due_review(uint64_t now_ns, struct range *block)
{
    bool found = false;

    lock_park();
    for (struct slot *slot = unparked; slot < unparked + MAX_PARKED && !found; slot++) {
        found = !is_empty(slot) && slot->deadline_ns <= now_ns;
        if (found) {
            *block = slot->block;
            slot->deadline_ns = NEVER;
        }
    }
    unlock_park();
    return found;
}

/* Works out `next_deadline_ns` and `slow_path_size` anew from the lists. */
static void update_thresholds(void)
{
    uint64_t earliest_ns = NEVER;
    size_t smallest = LARGE_BLOCK;

    ASSERT_LOCKED(&park_lock);
    for (uint32_t i = 0; i < MAX_PARKED; i++) {
        if (!is_empty(&parked[i])) {
            earliest_ns = min_u64(earliest_ns, parked[i].deadline_ns);
            smallest = min_u64(smallest, smallest_request_for(parked[i].block));
        }
        if (!is_empty(&unparked[i]))
            earliest_ns = min_u64(earliest_ns, unparked[i].deadline_ns);
    }
    next_deadline_ns = earliest_ns;
    store_relaxed(slow_path_size, smallest);
}

/* Takes out one parked block whose time is up. */
static bool take_expired(uint64_t now_ns, struct range *block)
{
    bool found = false;

    lock_park();
    for (struct slot *slot = parked; slot < parked + MAX_PARKED && !found; slot++) {
        found = !is_empty(slot) && slot->deadline_ns <= now_ns;
        if (found) {
            *block = remove_parked(slot);
            size_history_note_expiry(&size_history, range_size(*block), PARK_NS, now_ns);
        }
    }
    update_thresholds();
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
    struct range block;

    if (next_deadline_ns > now_ns)
        return next_deadline_ns;
    while (take_due_review(now_ns, &block))
        cache_drop_unreferenced(block);
    end_parking_until(now_ns);
    return next_deadline_ns;
}

void park_release_all(void)
{
    if (load_relaxed(parked_now))
        end_parking_until(NEVER);
}

struct park_counts park_counts(void)
{
    return (struct park_counts){parked_total, unparked_total};
}

bool park_sizes_vary_near(size_t size)
{
    return size_history_varies_near(&size_history, size);
}

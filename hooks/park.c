/*
 * Holds a freed block back from the allocator, still registered, for the next allocation that it fits. Its
 * pages cannot change meanwhile. `park_lock` guards this file; its holder takes no other lock and calls
 * nothing.
 */
#include "hooks/chunk.h"

#include "cache/service.h"

enum { PLACES = 64, HABITS = 16, TURNS_TO_PROVE = 2, SIMILAR = 4 };
#define PARK_NS (240 * MILLISECOND) /* the reaper has the rest of a quarter of a second */
#define TURN_NS (2 * SECOND)        /* from a free to the next registration, which may follow a long fill */

struct place {
    struct range block;
    uint64_t deadline_ns;
};

/* Registered blocks of about one size that the program has freed lately. */
struct habit {
    size_t size;
    uint64_t freed_ns;
    uint32_t turns; /* frees of a block that was registered after the free before */
    bool varies;
};

_Atomic size_t noted_from = SIZE_MAX;

static struct lock park_lock;
static struct place places[PLACES];
static struct habit habits[HABITS];
/* Blocks that came from here. One may come back however old its entries, or may have gone to another use. */
static struct place lent[PLACES];
static uint32_t next_lent;
static struct range revived[PLACES]; /* when pretending: allocations that would have come from here */
static _Atomic uint32_t occupied;
static _Atomic uint64_t alarm_ns = NEVER, parked_count, unparked_count;
static _Atomic size_t varying_size;

/* A forked child may have inherited the lock taken; cache_ready() mends that. */
static void lock_park(void)
{
    cache_ready();
    lock_take(&park_lock);
}

void park_forked(void)
{
    if (park_lock.word) {
        for (uint32_t i = 0; i < PLACES; i++)
            places[i].block.start = 0;
        occupied = 0;
    }
    park_lock.word = 0;
    parked_count = unparked_count = 0;
}

void park_counts(uint64_t *parked, uint64_t *unparked)
{
    *parked = parked_count;
    *unparked = unparked_count;
}

static bool similar(size_t a, size_t b)
{
    return a / SIMILAR <= b && b / SIMILAR <= a;
}

static struct habit *habit_for(size_t size)
{
    struct habit *oldest = habits;

    for (struct habit *habit = habits; habit < habits + HABITS; habit++) {
        if (habit->size && similar(habit->size, size))
            return habit;
        if (habit->freed_ns < oldest->freed_ns)
            oldest = habit;
    }
    *oldest = (struct habit){.size = size};
    return oldest;
}

static bool take_back_loan(uintptr_t start)
{
    for (uint32_t i = 0; i < PLACES; i++) {
        if (lent[i].block.start == start) {
            lent[i].block.start = 0;
            return true;
        }
    }
    return false;
}

/* Freeing many blocks in a row proves nothing: each turn needs a registration that came after the last free.
 */
static bool recurs(struct range block, uint64_t born_ns, uint64_t now)
{
    struct habit *habit = habit_for(range_size(block));
    const size_t size = range_size(block);
    const bool on_loan = take_back_loan(block.start), young = on_loan || now - born_ns < TURN_NS;

    if (!on_loan && born_ns > habit->freed_ns) {
        const bool soon = habit->freed_ns && born_ns - habit->freed_ns < TURN_NS;
        habit->turns = soon ? habit->turns + 1 : 0;
        habit->varies = soon && (habit->varies ||
                                 larger(size, habit->size) - smaller(size, habit->size) > sys_page_size());
    }
    habit->size = size;
    habit->freed_ns = now;
    if (habit->varies)
        poke(varying_size, size);
    return young && habit->turns >= TURNS_TO_PROVE;
}

/* Half of what the block's first owner asked for, which the allocator may have rounded up to a page. */
static size_t least_fit(struct range block)
{
    const size_t size = range_size(block);
    return size / 2 - smaller(size / 8, sys_page_size());
}

static void vacate(struct place *place)
{
    place->block.start = 0;
    occupied--;
}

static bool occupy(struct range block, uint64_t deadline_ns)
{
    struct place *vacant = NULL;
    uint64_t bytes = range_size(block);

    for (struct place *place = places; place < places + PLACES; place++) {
        bytes += place->block.start ? range_size(place->block) : 0;
        vacant = vacant || place->block.start ? vacant : place;
    }
    if (!vacant || bytes > hooks_config.largest_parked)
        return false;
    *vacant = (struct place){block, deadline_ns};
    occupied++;
    parked_count++;
    poke(noted_from, smaller(peek(noted_from), least_fit(block)));
    return true;
}

bool park_offer(struct range block)
{
    const bool always = hooks_config.parking == PARK_ALWAYS;

    if (hooks_config.parking == PARK_NEVER || !hooks_see_free())
        return false;
    const struct survey survey = cache_survey(block);
    if (!survey.inside || survey.held || (!always && (survey.exposed || survey.revoking)))
        return false;

    const uint64_t now = clock_ns(), stay = always ? hooks_config.park_always_ns : PARK_NS;
    const uint64_t deadline = stay == NEVER ? NEVER : now + stay;
    lock_park();
    const bool wanted = always || recurs(block, survey.newest_ns, now);
    lock_drop(&park_lock);
    /* The program may count on free to undo its own mprotect, mmap or madvise within a large block. */
    if (!wanted || !kinds_all_private(block) ||
        (is_mapped_chunk((void *)block.start) && hooks_pages_hidden_from_children()))
        return false;

    lock_park();
    const bool parked = occupy(block, deadline);
    const bool wake = parked && deadline < alarm_ns;
    if (wake)
        alarm_ns = deadline;
    lock_drop(&park_lock);
    if (wake)
        cache_wake_reaper();
    return parked && !hooks_config.pretend;
}

static bool fits(struct range block, size_t size, size_t alignment)
{
    return block.start && size <= range_size(block) && size >= least_fit(block) &&
           (hooks_config.pretend || block.start % alignment == 0);
}

static struct place *spare_loan(void)
{
    for (uint32_t tries = 0; tries < PLACES; tries++) {
        struct place *loan = &lent[next_lent++ % PLACES];
        if (!loan->block.start || loan->deadline_ns == NEVER)
            return loan;
    }
    return NULL;
}

/* The program may later give the allocator's own sized free the size that it asked for, which must be of the
 * block's class. */
static struct range unpark(size_t size, size_t alignment)
{
    const size_t class = next_allocator.class_size && size
                             ? next_allocator.class_size(size, alignment > 16 ? __builtin_ctzl(alignment) : 0)
                             : 0;
    struct place *best = NULL;
    struct range block = {0, 0};

    lock_park();
    for (struct place *place = places; place < places + PLACES; place++)
        if (fits(place->block, size, alignment) && (!class || class == range_size(place->block)) &&
            (!best || range_size(place->block) < range_size(best->block)))
            best = place;
    struct place *loan = best ? spare_loan() : NULL;
    if (loan) {
        const bool due = hooks_config.parking != PARK_ALWAYS && !hooks_config.pretend;
        block = best->block;
        vacate(best);
        unparked_count++;
        *loan = (struct place){block, due ? best->deadline_ns + TURN_NS : NEVER};
    }
    lock_drop(&park_lock);
    return block;
}

void *park_take(size_t size, size_t alignment)
{
    return peek(occupied) && !hooks_config.pretend ? (void *)unpark(size, alignment).start : NULL;
}

/* Where sizes vary, blocks that are powers of two fit each other's successors, and few are ever registered.
 */
size_t park_roomy_size(size_t size)
{
    const size_t model = peek(varying_size);
    if (!model || size < LARGE_BLOCK || !similar(model, size) || hooks_config.pretend ||
        next_allocator.class_size)
        return size;
    return (size_t)2 << log2_of(size - 1);
}

void park_note_allocation(struct range block, size_t size)
{
    if (park_roomy_size(size) > size && range_size(block) >= park_roomy_size(size))
        blocks_expect_growth(block);
    if (hooks_config.pretend && peek(occupied) && unpark(size, 1).start) {
        lock_park();
        revived[next_lent % PLACES] = block;
        lock_drop(&park_lock);
    }
}

bool hooks_would_unpark(struct range range)
{
    bool found = false;

    lock_park();
    for (uint32_t i = 0; i < PLACES && !found; i++) {
        found = range_covers(revived[i], range);
        if (found)
            revived[i] = (struct range){0, 0};
    }
    lock_drop(&park_lock);
    return found;
}

/* Takes out one loan that has had time to be used. */
static struct range overdue_loan(uint64_t now)
{
    struct range block = {0, 0};

    lock_park();
    for (struct place *loan = lent; loan < lent + PLACES && !block.start; loan++) {
        if (loan->block.start && loan->deadline_ns <= now && now != NEVER) {
            block = loan->block;
            loan->deadline_ns = NEVER;
        }
    }
    lock_drop(&park_lock);
    return block;
}

/* Takes out one block whose time is up. When there is none, sets the alarm for the next. */
static struct range expire_one(uint64_t now)
{
    struct range block = {0, 0};
    size_t smallest = LARGE_BLOCK;
    uint64_t next = NEVER;

    lock_park();
    for (struct place *place = places; place < places + PLACES; place++) {
        if (place->block.start && !block.start && place->deadline_ns <= now) {
            block = place->block;
            vacate(place);
        } else if (place->block.start) {
            next = smaller(next, place->deadline_ns);
            smallest = smaller(smallest, least_fit(place->block));
        }
    }
    for (const struct place *loan = lent; loan < lent + PLACES; loan++)
        next = loan->block.start ? smaller(next, loan->deadline_ns) : next;
    /* A block that nobody came for ends the habit, unless others like it have come and gone since. */
    struct habit *habit = block.start ? habit_for(range_size(block)) : NULL;
    if (habit && habit->freed_ns + PARK_NS <= now) {
        *habit = (struct habit){0};
        poke(varying_size, 0);
    }
    alarm_ns = next;
    poke(noted_from, smallest);
    lock_drop(&park_lock);
    return block;
}

uint64_t hooks_chores(uint64_t now_ns)
{
    if (alarm_ns > now_ns)
        return alarm_ns;
    for (struct range block; (block = overdue_loan(now_ns)).start;)
        cache_drop_unreferenced(block);
    for (struct range block; (block = expire_one(now_ns)).start;)
        if (!hooks_config.pretend)
            allocator_discard(block);
    return alarm_ns;
}

void hooks_unpark_all(void)
{
    if (peek(occupied))
        hooks_chores(NEVER);
}

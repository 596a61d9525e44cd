/* The thread that closes dead and expired entries, and then lets go of the blocks that waited for them. */
#include "cache/table.h"
#include "cache/tree.h"

enum { ENTRIES_PER_STRETCH = 1024 };
#define HOLD_PATIENCE_NS SECOND
#define RECOUNT_NS (100 * MILLISECOND)

static void reap(void);
static struct service reaper = {.name = "fimrc-reaper", .run = reap};
static uint64_t next_tick_ns = NEVER, next_recount_ns;
static atomic_bool in_doubt;

/* Freed blocks that the allocator has not been given yet, oldest first. */
static struct range *withheld;
static uint64_t withheld_head, withheld_tail;

bool reaper_prepare(void)
{
    withheld = sys_reserve(table.config.capacity * sizeof *withheld);
    return withheld != NULL;
}

bool reaper_start(void)
{
    return service_start(&reaper);
}

void reaper_forked(void)
{
    next_tick_ns = NEVER;
}

void cache_wake_reaper(void)
{
    service_wake(&reaper);
}

static uint64_t tick_after(uint64_t now)
{
    const uint64_t timeout = table.config.idle_timeout_ns;
    return timeout == NEVER ? NEVER : now + larger(timeout / TICKS_PER_TIMEOUT, MILLISECOND / 8);
}

void reaper_note_idle(void)
{
    if (next_tick_ns == NEVER && table.config.idle_timeout_ns != NEVER) {
        next_tick_ns = tick_after(clock_ns());
        cache_wake_reaper();
    }
}

void reaper_note_close(void)
{
    if (withheld_head != withheld_tail)
        cache_wake_reaper();
}

void cache_withhold(struct range block)
{
    if (table_interrupted())
        return;
    table_lock();
    /* With no room left the block is lost, which is better than a peer's write in its next contents. */
    if (withheld_tail - withheld_head < table.config.capacity)
        withheld[withheld_tail++ % table.config.capacity] = block;
    table_unlock();
    cache_wake_reaper();
}

/* A zombie does not count: the program still holds that key, and knows that it is valid. */
static bool awaits_close(struct range block)
{
    struct walk walk;
    FOR_OVERLAPPING (entry, &walk, block)
        if (peek(entry->state) == ENTRY_DEAD || peek(entry->state) == ENTRY_CLOSING)
            return true;
    return false;
}

static bool free_oldest_block(void)
{
    if (withheld_head == withheld_tail)
        return false;
    const struct range block = withheld[withheld_head % table.config.capacity];
    if (awaits_close(block))
        return false;
    if (++withheld_head == withheld_tail)
        withheld_head = withheld_tail = 0; /* so that only the first page is ever touched, as a rule */
    table_unlock();
    table.config.free_block((void *)block.start);
    table_lock();
    return true;
}

void reaper_catch_up(uint32_t most)
{
    table_close_dead(most);
    while (free_oldest_block())
        continue;
}

/* Brackets a call into a provider or a driver. False if a fork or the exit is under way. */
static bool step_out(void)
{
    ephemeral.reaper_closing = true; /* pairs with cache_hold_reaper(): one of us sees the other */
    return !ephemeral.reaper_holds;
}

static void step_back(void)
{
    ephemeral.reaper_closing = false;
    if (ephemeral.reaper_holds)
        sys_wake(&ephemeral.reaper_closing, INT32_MAX);
}

static bool close_one(void)
{
    const bool allowed = step_out();

    if (allowed)
        table_close_dead(1);
    step_back();
    return allowed;
}

static void age(struct entry *entry)
{
    uint8_t use = peek(entry->use);

    if (peek(entry->state) != ENTRY_IDLE || entry->kept)
        return;
    if ((use & USE_TICKS) > 1)
        atomic_compare_exchange_strong(&entry->use, &use, (uint8_t)(use - 1)); /* a hit just now wins */
    else if (holders_count(entry))
        table_retire(entry, CAUSE_EXPIRED);
    else
        table_kill(entry, CAUSE_EXPIRED);
}

static void tick(uint64_t now)
{
    for (uint32_t index = 1; index <= table.high; index++) {
        age(entry_at(index));
        if (index % ENTRIES_PER_STRETCH == 0) {
            table_unlock();
            table_lock();
        }
    }
    next_tick_ns = table.idle_ring ? tick_after(now) : NEVER;
}

void reaper_doubt(void)
{
    if (!atomic_exchange(&in_doubt, true))
        cache_wake_reaper();
}

/* A probe that backs out tells nobody. */
static void recount(uint64_t now)
{
    in_doubt = false;
    next_recount_ns = now + RECOUNT_NS;
    for (struct entry *entry = entry_at(1); entry <= entry_at(table.high); entry++) {
        if (peek(entry->state) == ENTRY_ZOMBIE)
            table_bury(entry);
        else if (peek(entry->state) == ENTRY_BUSY)
            table_retire(entry, CAUSE_FLUSHED);
    }
}

static void reap(void)
{
    while (!reaper.stopping) {
        const uint64_t now = clock_ns(), next_chore_ns = step_out() ? table.config.chores(now) : NEVER;

        step_back();
        table_lock();
        if (now >= next_tick_ns)
            tick(now);
        if (in_doubt && now >= next_recount_ns)
            recount(now);
        do
            reaper_catch_up(0);
        while (table.dead_ring && close_one());
        const uint64_t deadline =
            smaller(smaller(next_tick_ns, next_chore_ns), in_doubt ? next_recount_ns : NEVER);
        table_unlock();
        service_sleep(&reaper, deadline);
    }
}

void cache_hold_reaper(void)
{
    const uint64_t deadline = clock_ns() + HOLD_PATIENCE_NS;

    ephemeral.reaper_holds++;
    while (ephemeral.reaper_closing && !cache_reentered() && clock_ns() < deadline)
        sys_wait(&ephemeral.reaper_closing, true, deadline);
}

void cache_resume_reaper(void)
{
    ephemeral.reaper_holds--;
    if (cache_alive())
        cache_wake_reaper();
}

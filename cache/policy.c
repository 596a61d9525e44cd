/*
 * Which requests get an entry, and which entry gives way.
 *
 * A newcomer that has not been used again gives way to the next newcomer, so a scan or a cycle longer than
 * the table churns one place and leaves the rest. Only a range that returns after its eviction moves the
 * clock hand over the others, and takes the place of one that has not been used since the hand last passed.
 */
#include "cache/table.h"

enum { GHOSTS = 1 << 16, WASTE_TO_BACK_OFF = 64, FORGIVEN_A_SECOND = 8, RAREST_PROBE = 128 };

/* What is remembered of an address. A collision costs only a wrong guess. */
struct ghost {
    uint32_t print : 18;
    uint32_t cause : 4;
    uint32_t refetched : 1;
    uint32_t sightings : 9; /* misses since an entry here was last of use */
};

static struct ghost *ghosts;
static uint32_t waste; /* entries that died unused lately */
static uint64_t last_waste_ns;

bool policy_start(void)
{
    ghosts = sys_reserve(GHOSTS * sizeof *ghosts);
    return ghosts != NULL;
}

static struct ghost *ghost_of(uint32_t space_id, uintptr_t start)
{
    const uint64_t hash = scramble(scramble(start + space_id) >> 20);
    const uint32_t print = (hash >> 30 | 1) & 0x3ffff;
    struct ghost *ghost = &ghosts[hash >> 48];

    if (ghost->print != print)
        *ghost = (struct ghost){.print = print & 0x3ffff};
    return ghost;
}

static uint32_t count_sighting(struct ghost *ghost)
{
    const uint32_t sightings = ghost->sightings + 1U;
    ghost->sightings = (sightings == 2 * RAREST_PROBE ? RAREST_PROBE : sightings) & 0x1ff;
    return sightings;
}

static bool backing_off(void)
{
    if (waste >= WASTE_TO_BACK_OFF)
        waste -= (uint32_t)smaller(waste, (clock_ns() - last_waste_ns) / SECOND * FORGIVEN_A_SECOND);
    return waste >= WASTE_TO_BACK_OFF;
}

/* While backing off, an address is tried at its 2nd, 4th, 8th... miss, so reuse is found again at little
 * cost. */
void policy_admit(const struct request *request, struct miss *miss)
{
    struct ghost *ghost = ghost_of(request->space->id, request->range.start);
    const uint32_t sightings = count_sighting(ghost);

    miss->past = ghost->cause;
    miss->repeated = sightings > 1 || ghost->cause != CAUSE_NONE;
    miss->admitted = !backing_off() || (miss->repeated && (sightings & (sightings - 1)) == 0);
    if (ghost->cause == CAUSE_EVICTED && !ghost->refetched) {
        ghost->refetched = true;
        table.stats.refetched_regions++;
        table.stats.refetched_bytes += range_size(request->range);
    }
}

bool cache_sighted(const struct request *request)
{
    table_lock();
    const bool repeated = count_sighting(ghost_of(request->space->id, request->range.start)) > 1;
    table_unlock();
    return repeated;
}

void policy_begin(struct entry *entry, const struct request *request)
{
    entry->returning = ghost_of(request->space->id, request->range.start)->cause == CAUSE_EVICTED;
}

void policy_ended(const struct entry *entry, enum cause cause)
{
    if (peek(entry->use) & USE_EVER)
        table.staked = 0;
    if (cause == CAUSE_ABSORBED)
        return;
    struct ghost *ghost = ghost_of(space_of(entry)->id, peek(entry->start));
    ghost->cause = cause & 0xf;
    if (peek(entry->use) & USE_EVER) {
        ghost->sightings = 0;
        waste /= 2;
    } else if (cause != CAUSE_FLUSHED && cause != CAUSE_CLOSED) {
        waste = (uint32_t)smaller(waste + 1, WASTE_TO_BACK_OFF);
        last_waste_ns = clock_ns();
    }
}

/* Returns the entry under the hand if it has not been used since the hand last passed. */
static struct entry *advance_hand(void)
{
    struct entry *entry = entry_at(table.idle_ring);
    table.idle_ring = entry->next;
    return atomic_fetch_and(&entry->use, (uint8_t)~USE_REFERENCED) & USE_REFERENCED ? NULL : entry;
}

static struct entry *choose_victim(bool for_returner)
{
    struct entry *victim = for_returner ? advance_hand() : NULL;

    if (!victim && table.newcomer && !(peek(entry_at(table.newcomer)->use) & USE_EVER))
        victim = entry_at(table.newcomer);
    for (uint64_t step = 0; !victim && step < table.idle.regions; step++)
        victim = advance_hand();
    return victim ? victim : entry_at(table.idle_ring);
}

bool policy_evict(bool for_returner)
{
    while (table.idle_ring)
        if (table_retire(choose_victim(for_returner), CAUSE_EVICTED))
            return true;
    return false;
}

static bool over_limits(void)
{
    return table.idle.bytes > table.limits.bytes || table.idle.regions > table.limits.regions ||
           table.idle.pinned_bytes > table.limits.pinned_bytes;
}

void policy_enforce_limits(struct entry *newcomer)
{
    const bool unused = newcomer && !newcomer->kept && !(peek(newcomer->use) & USE_EVER);
    uint32_t evicted = 0;

    /* A victim that turns out to be held is no longer counted as idle, which may be room enough. */
    while (over_limits())
        evicted += table_retire(choose_victim(newcomer && newcomer->returning), CAUSE_EVICTED);
    if (unused && peek(newcomer->state) == ENTRY_IDLE)
        table.newcomer = index_of(newcomer);
    table.stats.peak_idle_bytes = larger(table.stats.peak_idle_bytes, table.idle.bytes);
    table.stats.peak_idle_regions = larger(table.stats.peak_idle_regions, table.idle.regions);
    if (evicted)
        table_close_dead(table.entries);
}

void cache_set_limits(struct cache_limits limits)
{
    table_lock();
    table.limits = limits;
    policy_enforce_limits(NULL);
    table_unlock();
}

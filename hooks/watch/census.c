#include "hooks/watch/census.h"

#include "base/atomics.h"
#include "base/fork.h"
#include "base/integer.h"

/*
 * What fimrc may add to the mappings. Gaps stop first, so that they never keep a watch from beginning. From
 * CROWDED on, a watch takes twice as many requests for each further step, and from FULL on none begins.
 */
enum { ROOM_FOR_GAPS = 4096, CROWDED = 8192, CROWDING_STEP = 1024, FULL = 16384 };
/* The old watches end whenever cuts in them have added so many. */
enum { ROOM_FOR_CUTS = 4096 };
/* A longer list is counted less often. */
enum { CHANGES_PER_COUNT = 512, MAPPINGS_COUNTED_PER_CHANGE = 16 };

struct count {
    uint32_t mappings;
    uint32_t adjacent; /* How many private mappings begin exactly where another one ends. */
    uintptr_t previous_private_end;
};

static INHERITED struct maps_buffer buffer;
static INHERITED _Atomic uint32_t changes, cuts,
    gaps; /* Since the last count. `changes` has the others too. */
static INHERITED _Atomic uint32_t changes_per_count = CHANGES_PER_COUNT;
static INHERITED uint32_t last_adjacent, added_by_cuts;
static INHERITED _Atomic uint32_t added, refusals;
static PER_PROCESS atomic_bool has_exception;

void census_note_request(void)
{
    changes++;
}

void census_note_cut(void)
{
    changes++;
    cuts++;
}

bool census_admit_gap(void)
{
    changes++; /* Many gaps add nothing, so the next count may find room again. */
    if (added + 2 * gaps >= ROOM_FOR_GAPS)
        return false;
    gaps++;
    return true;
}

bool census_is_due(void)
{
    return load_relaxed(changes) >= load_relaxed(changes_per_count);
}

bool census_grant_exception(void)
{
    const uint32_t so_far = added;

    if (so_far >= FULL)
        return false;
    if (so_far >= CROWDED && ++refusals % (2U << (so_far - CROWDED) / CROWDING_STEP) != 0)
        return false;
    has_exception = true;
    return true;
}

bool census_take_exception(void)
{
    return atomic_exchange(&has_exception, false);
}

void census_visit(mapping_visitor *visit, void *context)
{
    maps_visit_with(&buffer, visit, context);
}

static void count_mapping(const struct mapping *mapping, void *argument)
{
    struct count *count = argument;
    const bool is_private = mapping->kind == KIND_PRIVATE;

    count->mappings++;
    if (is_private && mapping->range.start == count->previous_private_end)
        count->adjacent++;
    count->previous_private_end = is_private ? mapping->range.end : 0;
}

/* A change adds at most two mappings, so any more growth is the program's own. */
static uint32_t charge(uint32_t so_far, uint32_t adjacent, uint64_t new_changes)
{
    const uint64_t growth = adjacent - min_u64(adjacent, last_adjacent);

    return (uint32_t)min_u64(so_far + min_u64(growth, 2 * new_changes), adjacent);
}

struct census_verdict census_take(void)
{
    struct count count = {0};

    census_visit(count_mapping, &count);
    added = charge(added, count.adjacent, atomic_exchange(&changes, 0));
    added_by_cuts = charge(added_by_cuts, count.adjacent, atomic_exchange(&cuts, 0));
    gaps = 0;
    last_adjacent = count.adjacent;
    changes_per_count = (uint32_t)max_u64(CHANGES_PER_COUNT, count.mappings / MAPPINGS_COUNTED_PER_CHANGE);

    const struct census_verdict verdict = {added >= CROWDED, added_by_cuts >= ROOM_FOR_CUTS};
    if (verdict.overrun)
        added_by_cuts = 0;
    return verdict;
}

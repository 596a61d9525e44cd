#include "hooks/watch/census.h"

#include "base/atomics.h"
#include "base/fork.h"
#include "base/integer.h"

/* Most new watches stop at so many adjacent mappings, and the old ones end once cuts have added as many
 * again. */
enum { MOST_ADJACENT = 2048 };
/* Gaps stop at so many, which are then allowed on top, so that gaps never keep a watch from beginning. */
enum { ROOM_FOR_GAPS = 1536 };
enum { REFUSALS_PER_EXCEPTION = 4, ROOM_FOR_EXCEPTIONS = 4096 };
/* A longer list is counted less often. */
enum { CHANGES_PER_COUNT = 512, MAPPINGS_COUNTED_PER_CHANGE = 16 };

struct count {
    uint32_t mappings;
    uint32_t adjacent; /* How many private mappings begin exactly where another one ends. */
    uintptr_t previous_private_end;
};

static INHERITED struct maps_buffer buffer;
static INHERITED _Atomic uint32_t changes, changes_per_count = CHANGES_PER_COUNT;
static INHERITED uint32_t adjacent_at_stop;                  /* It is 0 while there is room. */
static INHERITED _Atomic uint32_t adjacent_with_gaps;        /* The last count, and two for each gap since. */
static INHERITED uint32_t last_adjacent, new_exceptions;     /* At and since the last count. */
static INHERITED _Atomic uint32_t cuts, added_by_exceptions; /* Both since there was last room. */
static INHERITED _Atomic uint32_t refusals;
static PER_PROCESS atomic_bool has_gaps, has_exception;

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
    if (adjacent_with_gaps >= ROOM_FOR_GAPS)
        return false;
    adjacent_with_gaps += 2;
    has_gaps = true;
    return true;
}

bool census_is_due(void)
{
    return load_relaxed(changes) >= load_relaxed(changes_per_count);
}

bool census_grant_exception(void)
{
    if (added_by_exceptions >= ROOM_FOR_EXCEPTIONS || ++refusals % REFUSALS_PER_EXCEPTION != 0)
        return false;
    has_exception = true;
    return true;
}

bool census_take_exception(void)
{
    const bool granted = atomic_exchange(&has_exception, false);

    new_exceptions += granted;
    return granted;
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

/* A watch adds at most two, and often none, as when the mapping was watched already. */
static void charge_exceptions(uint32_t adjacent)
{
    if (adjacent > last_adjacent)
        added_by_exceptions += (uint32_t)min_u64(adjacent - last_adjacent, 2 * (uint64_t)new_exceptions);
    last_adjacent = adjacent;
    new_exceptions = 0;
}

enum census_verdict census_take(void)
{
    struct count count = {0};

    census_visit(count_mapping, &count);
    changes = 0;
    changes_per_count = (uint32_t)max_u64(CHANGES_PER_COUNT, count.mappings / MAPPINGS_COUNTED_PER_CHANGE);
    adjacent_with_gaps = count.adjacent;
    charge_exceptions(count.adjacent);
    if (count.adjacent < MOST_ADJACENT + (has_gaps ? ROOM_FOR_GAPS : 0U)) {
        adjacent_at_stop = 0;
        cuts = 0;
        added_by_exceptions = 0;
        return CENSUS_ROOMY;
    }
    if (!adjacent_at_stop)
        adjacent_at_stop = count.adjacent;
    /* A cut adds at most two, so with fewer cuts the growth is the program's own. */
    if (cuts < MOST_ADJACENT / 2 || count.adjacent < adjacent_at_stop + MOST_ADJACENT)
        return CENSUS_CROWDED;
    adjacent_at_stop = count.adjacent;
    cuts = 0;
    added_by_exceptions = ROOM_FOR_EXCEPTIONS;
    return CENSUS_OVERRUN;
}

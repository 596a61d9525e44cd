#include "hooks/watch/census.h"

#include "base/atomics.h"
#include "base/fork.h"
#include "base/integer.h"

/* New watches stop at so many adjacent mappings, and the old ones end once cuts have added as many again. */
enum { MOST_ADJACENT = 2048 };
/* Gaps stop at so many, which are then allowed on top, so that gaps never keep a watch from beginning. */
enum { ROOM_FOR_GAPS = 1536 };
/* A longer list is counted less often. */
enum { CHANGES_PER_COUNT = 512, MAPPINGS_COUNTED_PER_CHANGE = 16 };

struct count {
    uint32_t mappings;
    uint32_t adjacent; /* How many private mappings begin exactly where another one ends. */
    uintptr_t previous_private_end;
};

static INHERITED struct maps_buffer buffer;
static INHERITED _Atomic uint32_t changes, changes_per_count = CHANGES_PER_COUNT;
static INHERITED uint32_t adjacent_at_stop;           /* It is 0 while there is room. */
static INHERITED _Atomic uint32_t adjacent_with_gaps; /* The last count, and two for each gap since. */
static PER_PROCESS atomic_bool has_new_cuts, has_gaps;

void census_note_request(void)
{
    changes++;
}

void census_note_cut(void)
{
    changes++;
    store_relaxed(has_new_cuts, true);
}

bool census_admit_gap(void)
{
    if (adjacent_with_gaps >= ROOM_FOR_GAPS)
        return false;
    adjacent_with_gaps += 2;
    changes++;
    has_gaps = true;
    return true;
}

bool census_is_due(void)
{
    return load_relaxed(changes) >= load_relaxed(changes_per_count);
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

enum census_verdict census_take(void)
{
    struct count count = {0};

    census_visit(count_mapping, &count);
    changes = 0;
    changes_per_count = (uint32_t)max_u64(CHANGES_PER_COUNT, count.mappings / MAPPINGS_COUNTED_PER_CHANGE);
    adjacent_with_gaps = count.adjacent;

    const bool was_cut = atomic_exchange(&has_new_cuts, false);
    if (count.adjacent < MOST_ADJACENT + (has_gaps ? ROOM_FOR_GAPS : 0U)) {
        adjacent_at_stop = 0;
        return CENSUS_ROOMY;
    }
    if (!adjacent_at_stop)
        adjacent_at_stop = count.adjacent;
    if (!was_cut || count.adjacent < adjacent_at_stop + MOST_ADJACENT)
        return CENSUS_CROWDED;
    adjacent_at_stop = count.adjacent;
    return CENSUS_OVERRUN;
}

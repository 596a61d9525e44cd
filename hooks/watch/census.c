#include "hooks/watch/census.h"

#include "base/atomics.h"
#include "base/fork.h"
#include "base/host.h"
#include "base/integer.h"

/*
 * Crowding is the share that adjacent mappings take of the room which the others leave, out of WHOLE. Gaps
 * stop first, so that they never keep a watch from beginning. From CROWDED on, a watch takes twice as many
 * requests for each further step, and from FULL on none begins.
 */
enum { WHOLE = 65536, ROOM_FOR_GAPS = 4096, CROWDED = 8192, CROWDING_STEP = 512, FULL = 12288 };
/* The old watches end whenever cuts in them have added so many mappings. To fill the holes adds as many
 * again. */
enum { ROOM_FOR_CUTS = 2048 };
/* A longer list is counted less often, unless the changes between two counts could fill the room. */
enum { CHANGES_PER_COUNT = 512, MAPPINGS_COUNTED_PER_CHANGE = 16, ROOM_PER_CHANGE = 8, FEWEST_CHANGES = 64 };

struct count {
    uint32_t mappings;
    uint32_t adjacent; /* How many anonymous mappings begin exactly where one of their kind ends. */
    struct mapping previous;
};

static INHERITED struct maps_buffer buffer;
static INHERITED _Atomic uint32_t changes, cuts,
    gaps;                                          /* Since the last count. `changes` has the others too. */
static INHERITED _Atomic uint32_t lasting_changes; /* The same, less the watches that have gone whole. */
static INHERITED _Atomic uint32_t changes_per_count = CHANGES_PER_COUNT,
                                  changes_to_fill_room = CHANGES_PER_COUNT;
static INHERITED uint32_t last_mappings, added_by_cuts;
static INHERITED uint32_t fewest_mappings = UINT32_MAX; /* Since the old watches last ended. */
static INHERITED _Atomic uint32_t crowding, refusals;
static PER_PROCESS atomic_bool has_exception;

static void count_change(void)
{
    changes++;
    lasting_changes++;
}

void census_note_request(void)
{
    count_change();
}

void census_note_cut(void)
{
    count_change();
    cuts++;
}

void census_note_whole_release(void)
{
    atomic_decrement_to_zero(&lasting_changes);
}

bool census_admit_gap(void)
{
    count_change(); /* Many gaps add nothing, so the next count may find room again. */
    if (crowding + 2 * gaps >= ROOM_FOR_GAPS)
        return false;
    gaps++;
    return true;
}

bool census_is_due(void)
{
    return load_relaxed(changes) >= load_relaxed(changes_per_count) ||
           load_relaxed(lasting_changes) >= load_relaxed(changes_to_fill_room);
}

bool census_grant_exception(void)
{
    const uint32_t so_far = crowding;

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
    const enum mapping_kind kind = mapping->kind;
    const bool is_anonymous = kind == KIND_PRIVATE || kind == KIND_PROTECTED || kind == KIND_RESERVED;

    count->mappings++;
    if (is_anonymous && kind == count->previous.kind && mapping->range.start == count->previous.range.end)
        count->adjacent++;
    count->previous = *mapping;
}

/* A cut adds at most two mappings, so any more growth has another cause. What has gone again is forgiven. */
static bool cuts_have_overrun(uint32_t mappings)
{
    const uint64_t growth = mappings - min_u64(mappings, last_mappings);

    last_mappings = mappings;
    added_by_cuts += (uint32_t)min_u64(growth, 2 * (uint64_t)atomic_exchange(&cuts, 0));
    fewest_mappings = (uint32_t)min_u64(fewest_mappings, mappings);
    added_by_cuts = (uint32_t)min_u64(added_by_cuts, mappings - fewest_mappings);
    if (added_by_cuts < ROOM_FOR_CUTS)
        return false;
    fewest_mappings = mappings;
    added_by_cuts = 0;
    return true;
}

struct census_verdict census_take(void)
{
    struct count count = {0};

    census_visit(count_mapping, &count);

    const uint64_t room = max_u64(host_mapping_limit(), count.mappings + 1) - count.mappings;
    changes = 0;
    lasting_changes = 0;
    gaps = 0;
    changes_per_count = (uint32_t)max_u64(CHANGES_PER_COUNT, count.mappings / MAPPINGS_COUNTED_PER_CHANGE);
    changes_to_fill_room = (uint32_t)max_u64(FEWEST_CHANGES, room / ROOM_PER_CHANGE);
    crowding = (uint32_t)((uint64_t)count.adjacent * WHOLE / (room + count.adjacent));
    return (struct census_verdict){crowding >= CROWDED, cuts_have_overrun(count.mappings)};
}

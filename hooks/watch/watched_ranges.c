#include "hooks/watch/watched_ranges.h"

#include "base/fork.h"
#include "hooks/watch/census.h"
#include "hooks/watch/packed_range.h"
#include "hooks/watch/range_set.h"

static PER_PROCESS struct range_set mappings;
static PER_PROCESS struct range_set upper_parts; /* A range that is cut in two leaves its upper part here. */
static PER_PROCESS atomic_bool any_lost;

static void keep(struct range_set *set, struct range pages)
{
    if (!range_pack(pages) || !range_set_try_add(set, pages)) {
        any_lost = true;
        census_note_cut();
    }
}

/* A range that grows stays in the set that it came from, so that the limit on splits goes on counting it. */
void watched_ranges_add(struct range pages)
{
    const struct range touching = {pages.start - 1, pages.end + 1};
    struct range_set *set = &mappings;
    struct range neighbour;

    while (range_set_take(&upper_parts, touching, &neighbour)) {
        pages = range_hull(pages, neighbour);
        set = &upper_parts;
    }
    while (range_set_take(&mappings, touching, &neighbour)) {
        pages = range_hull(pages, neighbour);
        set = &mappings;
    }
    if (!range_pack(pages) || range_set_is_full(set))
        any_lost = true;
    range_set_add(set, pages);
}

static void remove_from(struct range_set *set, struct range pages)
{
    struct range member;

    while (range_set_take(set, pages, &member)) {
        const bool keeps_lower = member.start < pages.start;

        if (keeps_lower)
            keep(set, (struct range){member.start, pages.start});
        if (member.end > pages.end)
            keep(keeps_lower ? &upper_parts : set, (struct range){pages.end, member.end});
    }
}

void watched_ranges_remove(struct range pages)
{
    remove_from(&upper_parts, pages);
    remove_from(&mappings, pages);
}

bool watched_ranges_find(struct range pages, struct range *watched)
{
    return range_set_find(&mappings, pages, watched) || range_set_find(&upper_parts, pages, watched);
}

void watched_ranges_note_unmap(struct range pages)
{
    struct range watched;

    if (!watched_ranges_find(pages, &watched)) {
        if (any_lost)
            census_note_cut();
    } else if (range_covers(pages, watched)) {
        census_note_whole_release();
    }
}

bool watched_ranges_may_split(void)
{
    return !range_set_is_full(&upper_parts);
}

void watched_ranges_note_lost(void)
{
    any_lost = true;
}

bool watched_ranges_drain(bool (*visit)(struct range pages, void *context), void *context)
{
    bool complete = true;
    struct range pages;

    while (range_set_take(&mappings, EVERYTHING, &pages) || range_set_take(&upper_parts, EVERYTHING, &pages))
        complete &= visit(pages, context);
    return !atomic_exchange(&any_lost, false) && complete;
}

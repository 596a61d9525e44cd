#include "hooks/watch/unwatch.h"

#include "base/fork.h"
#include "base/reserve.h"
#include "base/syscall.h"
#include "cache/changes.h"
#include "cache/invalidate.h"
#include "hooks/watch/census.h"
#include "hooks/watch/watched_ranges.h"
#include "hooks/watch/watcher.h"

/*
 * The kernel visits every resident page on which a watch ends. For so many bytes that costs a little less
 * than suspending the watch for one call does, and than one event does.
 */
enum { BYTES_PER_SUSPENSION = 128 << 10, BYTES_PER_EVENT = 1 << 20 };

/* What the discards have cost, in such bytes, less the gaps that they have paid for. */
static PER_PROCESS _Atomic uint64_t gap_credit;

bool may_be_watched(struct range pages)
{
    struct range watched;

    return watcher_is_running() && (watched_ranges_find(pages, &watched) || cache_may_overlap(pages));
}

/* Only an event makes the reader take a census. */
void unwatch_before_unmap(struct range pages)
{
    if (!may_be_watched(pages) || census_is_due())
        return;
    watched_ranges_note_unmap(pages);
    watcher_remove(pages);
}

bool unwatch_before_remap(struct range pages)
{
    struct range watched;

    if (range_size(pages) > BYTES_PER_EVENT && watched_ranges_find(pages, &watched) &&
        range_covers(watched, pages))
        return true;
    watcher_remove(pages);
    return false;
}

/*
 * Each of these two doubles a distance for as long as no entry lies within it, which keeps the searches to
 * one part of a large table. They return the last end that was clear.
 */
static uintptr_t clear_below(struct range below)
{
    uintptr_t start = below.end;

    for (size_t distance = sys_page_size(); distance < range_size(below); distance *= 2) {
        if (cache_may_overlap((struct range){below.end - distance, below.end}))
            break;
        start = below.end - distance;
    }
    return start;
}

static uintptr_t clear_above(struct range above)
{
    uintptr_t end = above.start;

    for (size_t distance = sys_page_size(); distance < range_size(above); distance *= 2) {
        if (cache_may_overlap((struct range){above.start, above.start + distance}))
            break;
        end = above.start + distance;
    }
    return end;
}

/* A gap's end would break the huge page that it lies in, so it keeps to those which the discard breaks. */
static struct range gap_between_entries(struct range pages, struct range whole, bool used_below,
                                        bool used_above)
{
    const struct range broken = range_round(pages.start, range_size(pages), HUGE_PAGE);
    struct range gap = whole;

    if (used_below)
        gap.start = clear_below((struct range){whole.start, pages.start});
    if (used_below && gap.start < broken.start)
        gap.start = range_round(gap.start, 0, HUGE_PAGE).end;
    if (used_above)
        gap.end = clear_above((struct range){pages.end, whole.end});
    if (used_above && gap.end > broken.end)
        gap.end = range_round(gap.end, 0, HUGE_PAGE).start;
    return gap;
}

/* Returns false if the gap would cut one range too many in two, or has not been paid for yet. */
static bool unwatch_gap(struct range pages, struct range watched, uint64_t earned_bytes, bool may_split)
{
    const struct range whole = range_hull(watched, pages);
    const bool used_below = cache_may_overlap((struct range){whole.start, pages.start});
    const bool used_above = cache_may_overlap((struct range){pages.end, whole.end});

    if (used_below && used_above && !may_split)
        return false;

    const struct range gap = gap_between_entries(pages, whole, used_below, used_above);
    const uint64_t price = range_size(gap) - range_size(pages);
    const uint64_t credit = load_relaxed(gap_credit) + earned_bytes;
    store_relaxed(gap_credit, credit < price ? credit : credit - price);
    if (credit < price)
        return false;
    watcher_remove(gap);
    return true;
}

bool unwatch_before_discard(struct range pages)
{
    struct range watched;

    if (!watcher_is_running() || !watched_ranges_find(pages, &watched))
        return false;

    /* No entry may appear between our looking for them and the end of the watching. */
    const uint32_t change = cache_change_begin(watched);
    const bool done = unwatch_gap(pages, watched, BYTES_PER_SUSPENSION, watched_ranges_may_split());
    cache_change_end(change);
    return !done && watcher_suspend(pages);
}

void unwatch_after_discard(struct range pages, uint32_t events)
{
    struct range watched;

    if (!watcher_is_running() || cache_may_overlap(pages))
        return;

    const bool recorded = watched_ranges_find(pages, &watched);
    const bool may_split = (recorded && watched_ranges_may_split()) || census_admit_gap();
    if (!recorded && !may_split)
        return;
    if (!recorded)
        watched = range_round(pages.start, range_size(pages), HUGE_PAGE);

    const uint32_t change = cache_change_begin(watched);
    if (!cache_may_overlap(pages))
        unwatch_gap(pages, watched, (uint64_t)events * BYTES_PER_EVENT, may_split);
    cache_change_end(change);
}

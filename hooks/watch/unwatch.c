#include "hooks/watch/unwatch.h"

#include "base/syscall.h"
#include "cache/changes.h"
#include "cache/invalidate.h"
#include "hooks/watch/watched_ranges.h"
#include "hooks/watch/watcher.h"

void unwatch_before_unmap(struct range pages)
{
    struct range watched;

    if (watcher_is_running() && (watched_ranges_find(pages, &watched) || cache_may_overlap(pages)))
        watcher_remove(pages);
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

/* Returns false if the gap around the pages would cut one range too many in two. */
static bool unwatch_gap(struct range pages, struct range watched)
{
    const struct range whole = range_hull(watched, pages);
    const struct range below = {whole.start, pages.start}, above = {pages.end, whole.end};
    const bool used_below = cache_may_overlap(below), used_above = cache_may_overlap(above);

    if (used_below && used_above && !watched_ranges_may_split())
        return false;
    watcher_remove((struct range){used_below ? clear_below(below) : whole.start,
                                  used_above ? clear_above(above) : whole.end});
    return true;
}

bool unwatch_before_discard(struct range pages)
{
    struct range watched;

    if (!watcher_is_running() || !watched_ranges_find(pages, &watched))
        return false;

    /* No entry may appear between our looking for them and the end of the watching. */
    const uint32_t change = cache_change_begin(watched);
    const bool done = unwatch_gap(pages, watched);
    cache_change_end(change);
    return !done && watcher_suspend(pages);
}

void unwatch_after_discard(struct range pages)
{
    struct range watched;

    if (!watcher_is_running() || !watched_ranges_find(pages, &watched) || cache_may_overlap(pages))
        return;

    const uint32_t change = cache_change_begin(watched);
    if (!cache_may_overlap(pages))
        unwatch_gap(pages, watched);
    cache_change_end(change);
}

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

/* Each of these two halves the distance until no entry lies within it. */
static uintptr_t clear_below(uintptr_t address, uintptr_t limit)
{
    size_t distance = address - min_u64(limit, address);

    while (cache_may_overlap((struct range){address - distance, address}))
        distance = (distance / 2) & -sys_page_size();
    return address - distance;
}

static uintptr_t clear_above(uintptr_t address, uintptr_t limit)
{
    size_t distance = max_u64(limit, address) - address;

    while (cache_may_overlap((struct range){address, address + distance}))
        distance = (distance / 2) & -sys_page_size();
    return address + distance;
}

/* Returns false if the gap around the pages would cut one range too many in two. */
static bool unwatch_gap(struct range pages, struct range watched)
{
    const bool splits = cache_may_overlap((struct range){watched.start, pages.start}) &&
                        cache_may_overlap((struct range){pages.end, watched.end});

    if (splits && !watched_ranges_may_split())
        return false;
    watcher_remove(
        (struct range){clear_below(pages.start, watched.start), clear_above(pages.end, watched.end)});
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

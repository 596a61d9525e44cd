#include "hooks/mmap/migration.h"

#include "base/clock.h"
#include "base/fork.h"
#include "base/reserve.h"
#include "base/syscall.h"
#include "cache/changes.h"
#include "cache/invalidate.h"
#include "hooks/mmap/page_marks.h"
#include "hooks/mmap/pages.h"
#include "hooks/mmap/reclaim.h"
#include "hooks/watch/config.h"
#include "hooks/watch/watched_ranges.h"
#include "hooks/watch/watcher.h"

#include <linux/mempolicy.h>
#include <sys/types.h>

enum { PAGES_PER_QUERY = 64 };
/* Less than this is not worth the regions beside it, since the pages may not be huge ones at all. */
enum { BYTES_WORTH_A_SPLIT = 256 << 10 };
/* What the huge pages at its two ends add to a region of this size is not worth registering it again. */
enum { LARGE_REGION = 16 << 20 };

/* Huge pages that are 2 GiB apart share a tally. */
static PER_PROCESS struct tally {
    _Atomic uint64_t released_bytes;
    _Atomic uint64_t last_split; /* It stands for the page and the second. */
} tallies[1024];

/* Returns whether there may now be anything to close. */
static bool invalidate(struct range pages)
{
    const bool pinned = cache_may_pin(pages);

    cache_invalidate(pages, CAUSE_UNPINNING);
    return pinned;
}

/* A held entry stays pinned, so from now on none is made wider than its request. */
static void await_unpinning(void)
{
    page_mark_note(PAGE_MARK_MOVED);
    reclaim_await_round();
}

static void prepare_range(struct range pages)
{
    if (invalidate(pages))
        await_unpinning();
}

/* The list may be a bad pointer, so the kernel reads each part first, in a call that only asks. A listed page
 * may be part of a huge one, which moves whole. */
static void prepare_listed(const uintptr_t *list, size_t count)
{
    bool pinned = false;

    for (size_t done = 0; done < count; done += PAGES_PER_QUERY) {
        const size_t part = min_u64(count - done, PAGES_PER_QUERY);
        int nodes[PAGES_PER_QUERY];

        if (SYS(move_pages, 0, part, list + done, NULL, nodes) != 0)
            break;
        for (size_t i = done; i < done + part; i++)
            if (i == 0 || list[i] / HUGE_PAGE != list[i - 1] / HUGE_PAGE)
                pinned |= invalidate(range_round(list[i], 1, HUGE_PAGE));
    }
    if (pinned)
        await_unpinning();
}

static bool is_this_process(uintptr_t argument)
{
    return (pid_t)argument == 0 || (pid_t)argument == SYS(getpid, 0);
}

void migration_prepare_call(long number, const uintptr_t *arguments)
{
    if (number == SYS_mbind && (arguments[5] & (MPOL_MF_MOVE | MPOL_MF_MOVE_ALL)))
        prepare_range(round_to_pages(arguments[0], arguments[1]));
    if (number == SYS_migrate_pages && is_this_process(arguments[0]))
        prepare_range(EVERYTHING);
    /* With no list of nodes the call only asks where the pages are. */
    if (number == SYS_move_pages && arguments[3] && is_this_process(arguments[0]))
        prepare_listed((const uintptr_t *)arguments[2], arguments[1]);
}

/*
 * Adds these bytes to what has been released of a huge page, and returns whether that now calls for a split.
 * One is enough, so a program that keeps releasing there pays at most once a second.
 */
static bool is_due_for_split(struct range huge_page, size_t bytes)
{
    const uint64_t number = huge_page.start / HUGE_PAGE;
    struct tally *tally = &tallies[number % COUNT_OF(tallies)];

    if (atomic_fetch_add(&tally->released_bytes, bytes) + bytes < BYTES_WORTH_A_SPLIT)
        return false;
    tally->released_bytes = 0;

    const uint64_t stamp = number + hash_u64(clock_ns() / SECOND);
    return atomic_exchange(&tally->last_split, stamp) != stamp;
}

static bool invalidate_for_split(struct range released, struct range huge_page)
{
    if (range_covers(released, huge_page) || !cache_may_overlap(huge_page))
        return false;
    return is_due_for_split(huge_page, range_size(range_intersection(released, huge_page))) &&
           cache_largest_entry(huge_page) < LARGE_REGION && invalidate(huge_page);
}

void migration_before_release(struct range pages, bool lazy)
{
    if (pages.start >= pages.end || hooks_config.pins_unlimited)
        return;

    const struct range first = range_round(pages.start, 1, HUGE_PAGE);
    const struct range last = range_round(pages.end - 1, 1, HUGE_PAGE);
    const bool first_pinned = invalidate_for_split(pages, first);
    const bool last_pinned = last.start != first.start && invalidate_for_split(pages, last);
    if (lazy && (first_pinned || last_pinned))
        reclaim_await_round();
}

static void free_for_collapse(struct range pages)
{
    const uint32_t change = cache_change_begin(pages);
    const bool pinned = cache_may_overlap(pages);

    cache_invalidate(pages, CAUSE_FLUSHED);
    watcher_remove(pages);
    cache_change_end(change);
    if (pinned)
        await_unpinning();
}

void migration_before_collapse(struct range pages)
{
    struct range watched;

    if (watched_ranges_find(pages, &watched) && !range_covers(watched, pages))
        free_for_collapse(pages);
}

bool migration_free_for_collapse(const struct iovec *ranges, size_t count, size_t done)
{
    size_t bytes = 0;

    for (size_t i = 0; i < count; i++) {
        bytes += ranges[i].iov_len;
        if (bytes > done)
            free_for_collapse(round_to_pages((uintptr_t)ranges[i].iov_base, ranges[i].iov_len));
    }
    return bytes > done;
}

#include "shim/core/host_memory.h"

#include "cache/flush.h"
#include "cache/start.h"
#include "hooks/malloc/blocks.h"
#include "hooks/mmap/page_marks.h"
#include "hooks/watch/pagemap.h"
#include "hooks/watch/verdict.h"
#include "hooks/watch/watcher.h"
#include "shim/config/options.h"

static const enum bypass_reason reason_for_verdict[] = {
    [MEMORY_WATCHED] = CACHEABLE,
    [MEMORY_SHARED] = BYPASS_SHARED_MEMORY,
    [MEMORY_STACK] = BYPASS_STACK,
    [MEMORY_READ_ONLY] = BYPASS_READ_ONLY,
    [MEMORY_UNKNOWN] = BYPASS_UNKNOWN_MEMORY,
    [MEMORY_UNWATCHED] = BYPASS_UNWATCHED,
};

static enum bypass_reason recall(struct range range)
{
    return reason_for_verdict[watch_recall(range)];
}

static enum bypass_reason watch(struct range range, bool pins)
{
    return reason_for_verdict[watch_range(range, pins)];
}

static enum bypass_reason judge_for_peers(struct range range)
{
    return reason_for_verdict[watch_judge_for_peers(range)];
}

/* The hooks are trusted unless FIMRC_VERIFY says otherwise, and then any constant will do. */
static uint64_t stamp(struct range range, bool pins)
{
    if (options.verify && pins)
        return pagemap_fingerprint(range);
    return 1;
}

/*
 * libibverbs counts its regions by address, and hides a page from children only if it has none there yet. So
 * a region over an address's old pages must be gone before the new ones are registered.
 */
static void close_stale(void)
{
    if (pins_hidden_from_children() && cache_is_started())
        cache_close_invalid();
}

const struct memory_kind host_memory = {
    .recall = recall,
    .watch = watch,
    .judge_for_peers = judge_for_peers,
    .widen = blocks_widen,
    .stamp = stamp,
    .cause_if_stamp_differs = CAUSE_UNMAPPED,
    .close_stale = close_stale,
    .chores = watcher_chores,
};

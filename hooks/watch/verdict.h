/*
 * Decides whether a range may be cached, from the kinds of the mappings under it and from whether we would
 * hear of their release.
 *
 * This module owns no state. It takes `known_mappings_lock`, and under that it may take `watcher_lock` and
 * `buffer_lock`. It takes the loader's lock with none of those held. Program context, unless a function says
 * otherwise.
 */
#ifndef HOOKS_WATCH_VERDICT_H
#define HOOKS_WATCH_VERDICT_H

#include "hooks/watch/maps.h"

enum verdict {
    MEMORY_WATCHED, /* It may be cached. */
    MEMORY_SHARED,
    MEMORY_STACK,
    MEMORY_READ_ONLY,
    MEMORY_UNKNOWN,   /* The kernel could not be asked, or the range has a hole or too many mappings. */
    MEMORY_UNWATCHED, /* Its release might go unseen. */
};

/*
 * Judges the range and, if its registration pins pages, starts to watch it. A pending entry must already
 * cover the range.
 */
enum verdict watch_range(struct range range, bool pins);
/*
 * For a range that watch_range() has refused as shared, and that is to be served while it is held all the
 * same. Returns whether it lies in one mapping that userfaultfd now watches.
 */
bool watch_shared_range(struct range range);
/* Whether an entry may lie on shared memory. This one may be called anywhere. */
bool watch_covers_shared_memory(void);
/*
 * Says whether a remote key may outlive its close on a range that watch_range() has accepted. On a stack it
 * may not, because the next call reuses that memory and no hook hears of it.
 */
enum verdict watch_judge_for_peers(struct range range);
/*
 * Judges the start of the range from what is remembered, and needs no pending entry. MEMORY_WATCHED then
 * means only that the range is not known to be refused.
 */
enum verdict watch_recall(struct range range);
/* Finds the mapping at the address, if it is remembered. */
bool watch_recall_mapping(uintptr_t address, struct mapping *mapping);
/* Whether the range is surely all private anonymous memory. The allocator's hooks may call it. */
bool range_is_private(struct range range);

#endif

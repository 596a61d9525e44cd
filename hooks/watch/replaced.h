/*
 * The one step that follows when a mapping has gone or a new one has appeared. It owns no state and waits for
 * no lock, so it may run in any hook, in the watcher's thread and in a signal handler.
 */
#ifndef HOOKS_WATCH_REPLACED_H
#define HOOKS_WATCH_REPLACED_H

#include "cache/invalidate.h"
#include "hooks/watch/known_mappings.h"

/* Whatever was mapped here is gone, so its kind is forgotten and its entries are invalidated. */
static inline void mapping_replaced(struct range range)
{
    known_mappings_forget(range);
    cache_invalidate(range, CAUSE_UNMAPPED);
}

#endif

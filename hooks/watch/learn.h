/*
 * Finds out what is mapped at an address, has the watcher watch it, and remembers the answer.
 *
 * This module owns no state. The caller holds `known_mappings_lock`, and under that it may take
 * `watcher_lock` and `buffer_lock`. Program context, and the allocator's hooks if nothing is to be watched.
 */
#ifndef HOOKS_WATCH_LEARN_H
#define HOOKS_WATCH_LEARN_H

#include "hooks/watch/maps.h"

/* Whether such memory may be cached at all. This one needs no lock. */
bool kind_is_cacheable(enum mapping_kind kind);

/*
 * Returns false if nothing is mapped there, or there is no way to ask. A KIND_PRIVATE_FILE is taken for a
 * `file_kind`. Even an answer that a concurrent change keeps out of the store is good for the caller, whose
 * pending entry hears of changes to its own range.
 */
bool learn_mapping(uintptr_t address, bool watch, enum mapping_kind file_kind, struct mapping *mapping);

#endif

/*
 * The store of remembered mappings. The kernel's answer about a mapping is kept until a hook or a userfaultfd
 * event says that the mapping has changed. A forked child remembers nothing.
 *
 * `known_mappings_lock` is held to read the store or add to it, and all the while that the kernel is asked.
 * Its holder may take `watcher_lock` and any lock after that. The first two functions wait for no lock, and
 * may run in any hook and in a signal handler. The other functions are for program context and the
 * allocator's hooks.
 */
#ifndef HOOKS_WATCH_KNOWN_MAPPINGS_H
#define HOOKS_WATCH_KNOWN_MAPPINGS_H

#include "hooks/watch/maps.h"

void known_mappings_forget(struct range range);
/* The range is no longer watched. Its mappings stay known, and have to be offered to the watcher again. */
void known_mappings_unsettle(struct range range);

void known_mappings_acquire(void);
bool known_mappings_try_acquire(void);
void known_mappings_release(void);
/* For assertions. */
bool known_mappings_locked(void);

/*
 * The rest need the lock. A mapping is settled if there is no use in offering it to the watcher, because it
 * has been offered already or can never be cached.
 */
bool known_mappings_find(uintptr_t address, struct mapping *mapping, bool *settled);

/* Ask the kernel and add its answer between these two. It is dropped if anything changed meanwhile. */
void known_mappings_begin_query(void);
void known_mappings_add(const struct mapping *mapping, bool settled);
void known_mappings_end_query(void);

#endif

/*
 * The list of valid entries whose keys let a peer in. Revocation and the search for long holds look only at
 * these. The list needs the table's lock.
 */
#ifndef CACHE_CORE_REMOTE_H
#define CACHE_CORE_REMOTE_H

#include "cache/types.h"

/* These two pass by an entry that lets no peer in. */
void remote_add(struct entry *entry, uint64_t cost_ns);
void remote_remove(struct entry *entry);

/* Returns the next entry of the list, or the first if `after` is NULL. `after` may just have been removed. */
struct entry *remote_next(const struct entry *after);

#define FOR_EACH_REMOTE(each) for (struct entry *each = remote_next(NULL); each; (each) = remote_next(each))

#endif

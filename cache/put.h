/* The end of a reference. These functions may take the table's lock and close the entry. Program context. */
#ifndef CACHE_PUT_H
#define CACHE_PUT_H

#include "cache/types.h"

/* Returns the back end's result if this closed the entry for real, and otherwise 0. */
int cache_put(struct entry *entry);
/* The rest of a put whose reference has been dropped, for an entry that was then not idle. */
int cache_finish_put(struct entry *entry);

/* The caller holds the entry. It is never served again, and its last put closes it. */
void cache_invalidate_held(struct entry *entry, enum cause cause);
/* The same, except that the entry goes on serving for as long as anybody holds it. */
void cache_end_at_last_put(struct entry *entry, enum cause cause);
/* Invalidates the entry and gets a reference, if it has this handle. If it is closing, waits and fails. */
bool cache_invalidate_and_get(struct entry *entry, const void *handle);

#endif

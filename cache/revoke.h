/*
 * Ends the keys of a domain whose program may have given up on a transfer. It takes the table's lock, and
 * closes entries. Program context.
 */
#ifndef CACHE_REVOKE_H
#define CACHE_REVOKE_H

#include "cache/types.h"

/*
 * Revokes every entry of the domain that lets a peer in, or of every domain if it is NULL. Those that
 * nobody holds are closed before this returns, and the others by their last put.
 */
void cache_revoke(const void *domain, enum cause cause);

/* For a holder of the entry, before the program gets its key. It takes no lock. */
static inline void cache_note_key_shown(struct entry *entry)
{
    if (!load_relaxed(entry->policy.key_shown))
        entry->policy.key_shown = true;
}

#endif

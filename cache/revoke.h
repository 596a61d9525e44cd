/*
 * Ends the keys of a domain whose program may have given up on a transfer. It takes the table's lock, and
 * closes entries. Program context.
 */
#ifndef CACHE_REVOKE_H
#define CACHE_REVOKE_H

#include "cache/types.h"

/*
 * Invalidates every entry of the domain that lets a peer in, or of every domain if it is NULL. Those that
 * nobody holds are closed before this returns, and the others by their last put.
 */
void cache_revoke(const void *domain, enum cause cause);

#endif

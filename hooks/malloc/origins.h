/*
 * A block's origin is the place in the program that allocated it. These are the origins of registered blocks.
 * A parked block has all its pages resident, where a new one may have none. So it goes only to such a place,
 * and not to one that may never touch most of what it allocates.
 *
 * This module may forget an origin at any time, and takes no lock. It is for the allocator's hooks.
 */
#ifndef HOOKS_MALLOC_ORIGINS_H
#define HOOKS_MALLOC_ORIGINS_H

#include "base/compiler.h"

#define NO_ORIGIN UINT64_C(0)

/* The depth of the stack tells apart most callers of a wrapper such as operator new. */
uint64_t origin_of(const void *caller);
void origin_note_registering(uint64_t origin);
bool origin_is_registering(uint64_t origin);

#endif

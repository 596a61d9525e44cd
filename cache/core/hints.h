/*
 * The hints, a hash table of guesses that leads from a request to its entry faster than the tree does. A hint
 * is never trusted, so none is ever removed. cache/tables.h has their format.
 */
#ifndef CACHE_CORE_HINTS_H
#define CACHE_CORE_HINTS_H

#include "cache/tables.h"

enum { HINT_WAYS = 4 };

bool hints_start(void);
/* Needs the table's lock. Makes room for so many entries. */
void hints_grow_for(uint32_t entries);

/* These two need no lock. */
void hints_add(uint32_t place, const struct entry *entry);

static inline uint32_t request_hint_place(const struct request *request)
{
    return hint_place(request->partition->salt, request->rights, request->range.start,
                      range_size(request->range), request->key);
}

#endif

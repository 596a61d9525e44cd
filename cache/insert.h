/*
 * From a request that missed to a new entry. The caller calls cache_insert_begin(), makes the real
 * registration, and then calls cache_insert_commit() or cache_insert_abort(). The entry is pending meanwhile,
 * so an invalidation of its range is not lost. These functions take the table's lock. Program context.
 */
#ifndef CACHE_INSERT_H
#define CACHE_INSERT_H

#include "cache/types.h"

enum insert_status { INSERT_PENDING, INSERT_NO_ROOM, INSERT_CHANGING };

/* The entry spans `range`, unless that is wider than the request and cache/core/parts.h forbids that. */
enum insert_status cache_insert_begin(const struct request *request, struct range range,
                                      struct entry **entry);
/* Closes entries that this one, with these rights, will make redundant. False if its memory changed. */
bool cache_insert_absorb(struct entry *entry, uint8_t rights);
/* The caller has set `handle` and `front`, and gets the first reference. False if the memory has changed. */
bool cache_insert_commit(struct entry *entry, const struct request *request, uint8_t rights);
void cache_insert_abort(struct entry *entry);

/* Between these two no entry that pins is begun or committed. They take no lock, and a forked child needs no
 * second. */
void cache_hold_off_pins(void);
void cache_allow_pins(void);

#endif

/*
 * Joins a miss with the valid entries that touch it. A merge registers their bytes again, so it must leave a
 * region several times larger than any that it replaces. Then no byte is registered more than a few times.
 * These functions need the table's lock.
 */
#ifndef CACHE_CORE_MERGE_H
#define CACHE_CORE_MERGE_H

#include "cache/types.h"

/* Returns what to register: `range`, or a wider range of at most `limit` bytes. */
struct range merge_plan(const struct request *request, struct range range, size_t limit);
/* Says that an entry has proved useful, so that merging with mere neighbours may go on. */
void merge_note_reuse(void);

#endif

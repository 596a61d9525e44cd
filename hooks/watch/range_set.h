/*
 * A small set of page ranges that may lose any of them at any time, and so is good only for sparing work.
 * Zeroes are an empty set. It takes no lock, and may be used in any hook and in a signal handler.
 */
#ifndef HOOKS_WATCH_RANGE_SET_H
#define HOOKS_WATCH_RANGE_SET_H

#include "base/atomics.h"
#include "base/range.h"

enum { RANGE_SET_SIZE = 64 };

struct range_set {
    _Atomic uint32_t used;
    _Atomic uint32_t next_victim;
    _Atomic uint64_t members[RANGE_SET_SIZE]; /* Each is a packed range. */
};

/* In a full set, the first of these displaces a member, and the second returns false. */
void range_set_add(struct range_set *set, struct range pages);
bool range_set_try_add(struct range_set *set, struct range pages);
bool range_set_is_full(const struct range_set *set);

/* These look for a member that overlaps the range. The second also takes it out. */
bool range_set_find(const struct range_set *set, struct range range, struct range *member);
bool range_set_take(struct range_set *set, struct range range, struct range *member);

#endif

/*
 * A guess at which ranges userfaultfd watches. A hook that guesses wrongly loses only time. The cuts that it
 * has no record of go to hooks/watch/census.h.
 *
 * This module takes no lock, so it may run in any hook and in a signal handler.
 */
#ifndef HOOKS_WATCH_WATCHED_RANGES_H
#define HOOKS_WATCH_WATCHED_RANGES_H

#include "base/range.h"

void watched_ranges_add(struct range pages);
/* For pages that are likely to be watched and are being unmapped. It comes before their removal. */
void watched_ranges_note_unmap(struct range pages);
void watched_ranges_remove(struct range pages);
/* Finds a watched range that overlaps these pages. */
bool watched_ranges_find(struct range pages, struct range *watched);
/* Whether one more range may be cut in two. That adds to the process's mappings, and so it is limited. */
bool watched_ranges_may_split(void);

/* Something is watched that the guess does not have. */
void watched_ranges_note_lost(void);
/* Takes out each range and visits it. Returns true if every visit did, and no range has been lost. */
bool watched_ranges_drain(bool (*visit)(struct range pages, void *context), void *context);

#endif

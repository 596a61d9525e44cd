/*
 * Spares a call that a hook has seen the wait for userfaultfd's event about it. That wait takes two switches
 * of thread, which is many times the cost of a small unmap. The hook stops the watching of the range instead.
 *
 * A hook makes sure that no entry on the pages is served after its call. They wait for
 * no lock, so they may run in any hook and in a signal handler.
 */
#ifndef HOOKS_WATCH_UNWATCH_H
#define HOOKS_WATCH_UNWATCH_H

#include "base/range.h"

bool may_be_watched(struct range pages);
void unwatch_before_unmap(struct range pages);
/*
 * mremap refuses a range that is watched only in part. A large one that is watched whole stays so, and then
 * this returns true, and the caller gives its new pages to watched_ranges_add().
 */
bool unwatch_before_remap(struct range pages);
/*
 * The mapping stays, and to watch the pages again would cost more than the discard. So they stay unwatched
 * until a miss needs them, and so do their neighbours as far as the nearest entries. If there are too many
 * such gaps already, or this one would cost more than the discards so far, this returns true, and the caller
 * gives the pages to watcher_resume() after its call.
 */
bool unwatch_before_discard(struct range pages);
/*
 * The same for the reader, which has learnt of so many discards, so that the next is spared. Each of these
 * has cost more than a suspension, so it may leave as many gaps as the census allows.
 */
void unwatch_after_discard(struct range pages, uint32_t events);

#endif

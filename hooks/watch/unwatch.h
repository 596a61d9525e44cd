/*
 * Spares a call that a hook has seen the wait for userfaultfd's event about it. That wait takes two switches
 * of thread, which is many times the cost of a small unmap. The hook stops the watching of the range instead.
 *
 * The caller of either function makes sure that no entry on the pages is served after its call. They wait for
 * no lock, so they may run in any hook and in a signal handler.
 */
#ifndef HOOKS_WATCH_UNWATCH_H
#define HOOKS_WATCH_UNWATCH_H

#include "base/range.h"

void unwatch_before_unmap(struct range pages);
/*
 * The mapping stays, and to watch the pages again would cost more than the discard. So they stay unwatched
 * until a miss needs them, and so do their neighbours as far as the nearest entries.
 */
void unwatch_before_discard(struct range pages);

#endif

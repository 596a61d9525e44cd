/*
 * Where threads' stacks are. A stack looks like any anonymous mapping, yet glibc discards and reuses its
 * pages where no interposer sees it. A thread's descriptor lies at the top of its stack, so the
 * pthread_create interposer here records that one address for each thread.
 *
 * This module takes no lock. The interposer may run before any constructor.
 */
#ifndef HOOKS_WATCH_STACKS_H
#define HOOKS_WATCH_STACKS_H

#include "base/range.h"

/* Program context. */
void stacks_init(void);
/*
 * Returns the end of the highest stack that a running thread has in the mapping, or 0 if none has. If that
 * cannot be told, it returns the mapping's end. The caller holds `known_mappings_lock`.
 */
uintptr_t stacks_end_in(struct range mapping);

#endif

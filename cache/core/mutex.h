/*
 * The one mutex that guards the table. Its holder calls no back end and no allocator. It waits only for a
 * thread that is acquiring a reference, and that thread waits for nothing. The only lock taken under it is
 * whatever the callback of cache_update_exemptions() takes.
 *
 * Most code wants cache/core/lock.h, which also brings the table up to date.
 */
#ifndef CACHE_CORE_MUTEX_H
#define CACHE_CORE_MUTEX_H

#include "base/lock.h"

void table_mutex_acquire(void);
/* This one may be called anywhere, signal handlers included. */
bool table_mutex_try_acquire(void);
void table_mutex_release(void);

/* True in a signal handler that has interrupted this thread at the mutex. Such a handler may call exit(). */
bool table_mutex_interrupted(void);

#define ASSERT_TABLE_LOCKED() ASSERT(table_mutex_is_ours())
/* Only a debug build knows the answer. */
bool table_mutex_is_ours(void);

#endif

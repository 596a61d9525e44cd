/*
 * A mutex on a futex. It calls nothing in libc, so hooks may use it. A forked child finds every lock free.
 * docs/architecture.md has the order in which locks are taken.
 */
#ifndef BASE_LOCK_H
#define BASE_LOCK_H

#include "base/assert.h"
#include "base/atomics.h"
#include "base/fork.h"

struct lock {
    _Atomic uint32_t word;
    _Atomic(const void *) owner; /* Only a debug build sets this. */
};

#define DEFINE_LOCK(name) static PER_PROCESS struct lock name

void lock_acquire(struct lock *lock);
bool lock_try_acquire(struct lock *lock);
void lock_release(struct lock *lock);

#define ASSERT_LOCKED(lock) ASSERT(lock_is_ours(lock))
/* Only a debug build knows the answer. */
bool lock_is_ours(const struct lock *lock);

#endif

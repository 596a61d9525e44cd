#include "base/lock.h"

#include "base/clock.h"
#include "base/syscall.h"

enum { UNLOCKED, LOCKED, CONTENDED };
enum { SPINS_BEFORE_SLEEPING = 100 };

static const void *this_thread(void)
{
    static __thread char marker;

    return &marker;
}

static void set_owner(struct lock *lock, const void *owner)
{
    if (DEBUG_BUILD)
        store_relaxed(lock->owner, owner);
}

bool lock_is_ours(const struct lock *lock)
{
    return load_relaxed(lock->owner) == this_thread();
}

bool lock_try_acquire(struct lock *lock)
{
    uint32_t expected = UNLOCKED;

    ASSERT(fork_is_per_process(lock));
    if (!atomic_compare_exchange_strong(&lock->word, &expected, LOCKED))
        return false;
    set_owner(lock, this_thread());
    return true;
}

void lock_acquire(struct lock *lock)
{
    ASSERT(!lock_is_ours(lock));
    for (uint32_t spin = 0; spin < SPINS_BEFORE_SLEEPING; spin++)
        if (load_relaxed(lock->word) == UNLOCKED && lock_try_acquire(lock))
            return;
    while (atomic_exchange(&lock->word, CONTENDED) != UNLOCKED)
        futex_wait(&lock->word, CONTENDED, NEVER);
    set_owner(lock, this_thread());
}

void lock_release(struct lock *lock)
{
    ASSERT_LOCKED(lock);
    set_owner(lock, NULL);
    if (atomic_exchange(&lock->word, UNLOCKED) == CONTENDED)
        futex_wake(&lock->word, 1);
}

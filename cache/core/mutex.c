#include "cache/core/mutex.h"

DEFINE_LOCK(table_mutex);

/* It is set from before the mutex is taken until after it is released. */
static __thread volatile bool at_mutex;

void table_mutex_acquire(void)
{
    at_mutex = true;
    lock_acquire(&table_mutex);
}

bool table_mutex_try_acquire(void)
{
    if (at_mutex)
        return false;
    at_mutex = true;
    at_mutex = lock_try_acquire(&table_mutex);
    return at_mutex;
}

void table_mutex_release(void)
{
    lock_release(&table_mutex);
    at_mutex = false;
}

bool table_mutex_interrupted(void)
{
    return at_mutex;
}

bool table_mutex_is_ours(void)
{
    return lock_is_ours(&table_mutex);
}

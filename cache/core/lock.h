/* The table's lock as most code takes it. Program context. */
#ifndef CACHE_CORE_LOCK_H
#define CACHE_CORE_LOCK_H

/* Rebuilds the table if this is a forked child, takes the mutex, and applies the deferred invalidations. */
void table_lock(void);
void table_unlock(void);

#endif

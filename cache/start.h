/* The table's start, and its state in this process. Program context. */
#ifndef CACHE_START_H
#define CACHE_START_H

#include "cache/tables.h"

/* Call it once. If it fails, no other function of cache/ may be called. */
bool cache_start(const struct cache_config *config);
/* Takes no lock. Unlike cache_is_running(), it stays true in a forked child. */
bool cache_is_started(void);
/* Rebuilds the table, if there has been a fork since it was last used. It takes the table's lock to do so. */
void cache_reinit_after_fork(void);
/* Takes no lock. Whether this thread is inside the table or a back end's close, so must wait for neither. */
bool cache_reentered(void);

#endif

/*
 * Closing on the program's own thread, for domains whose regions the reaper may not close. Their invalid
 * entries wait on queues of their own until the program makes a call in which a close is safe. These
 * functions may take the table's lock and close entries. Program context.
 */
#ifndef CACHE_PROGRAM_CLOSE_H
#define CACHE_PROGRAM_CLOSE_H

#include "cache/types.h"

/*
 * Between these two, this thread may close the domain's entries. The second first closes those that are
 * waiting. It is given what the first returned.
 */
const void *cache_begin_program_close(const void *domain);
void cache_end_program_close(const void *outer_domain);

/* The same as cache_put(), between those two. */
int cache_put_in_program_close(struct entry *entry);

#endif

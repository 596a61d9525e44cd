/*
 * Decides which misses get an entry, from a short history of each address. While entries keep being
 * invalidated unused, the table backs off and admits few. These functions need the table's lock.
 */
#ifndef CACHE_CORE_ADMISSION_H
#define CACHE_CORE_ADMISSION_H

#include "cache/types.h"

bool admission_start(void);
/* Records a miss, and fills every field of `miss` but `near`. */
void admission_judge(const struct request *request, struct miss *miss);
/*
 * Records a miss whose range has an entry under another key. Returns true when that has happened so often
 * that, from now on, the partition admits only a key that has been asked for at that address before.
 */
bool admission_note_other_key(const struct request *request);
void admission_open_partition(uint32_t partition_id);
/* Records a request that is not looked up, and says whether its address has been asked for before. */
bool admission_seen_before(const struct request *request);
bool admission_was_evicted(const struct request *request);
void admission_note_invalidated(const struct entry *entry, enum cause cause);

#endif

/*
 * The limits on idle entries. These functions take the table's lock and may close entries. Program context.
 */
#ifndef CACHE_LIMITS_H
#define CACHE_LIMITS_H

#include "cache/types.h"

void cache_set_limits(struct cache_limits limits);
/* Asks of each entry on `range`, under the lock, whether it is exempt from the limits and the timeout. */
void cache_update_exemptions(struct range range, bool (*is_exempt)(struct range entry));

#endif

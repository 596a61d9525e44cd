/* Reads the table for reports. These functions take the table's lock. Program context. */
#ifndef CACHE_INSPECT_H
#define CACHE_INSPECT_H

#include "cache/types.h"

/* It may also be called from a signal handler that interrupted the lock's holder, as exit() there does. */
void cache_read_stats(struct cache_stats *stats);

struct region_info {
    struct range range;
    uint32_t partition_id;
    uint8_t rights;
    uint32_t references;
    bool valid, exempt;
};

/* Steps through the entries that are valid or held. `*cursor` starts at 0. Returns false at the end. */
bool cache_next_region(uint32_t *cursor, struct region_info *info);

#endif

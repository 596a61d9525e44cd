/* The opening and closing of partitions. These functions take the table's lock. Program context. */
#ifndef CACHE_PARTITION_H
#define CACHE_PARTITION_H

#include "cache/types.h"

/* Gives the partition an id. Returns false if there are too many. */
bool cache_partition_open(struct partition *partition);
/* Frees the id and its hit counts. False if entries remain, and the partition must then stay valid. */
bool cache_partition_close(const struct partition *partition);
/* Takes no lock. */
uint64_t cache_partition_hits(const struct partition *partition, uint32_t hit_class);

#endif

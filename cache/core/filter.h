/*
 * The writing side of the filter, with which free() learns in one load that no entry lies on a block.
 * cache/tables.h has its format. These functions need the table's lock.
 */
#ifndef CACHE_CORE_FILTER_H
#define CACHE_CORE_FILTER_H

#include "cache/tables.h"

bool filter_start(void);
void filter_clear(void);
void filter_add(struct range range);
void filter_remove(struct range range);

#endif

/*
 * CUDA memory, which no hook sees freed. The driver gives each allocation an id that it never reuses, so an
 * entry is good for as long as its addresses have the id that they had. The driver is loaded on demand.
 * Program context.
 */
#ifndef SHIM_CUDA_H
#define SHIM_CUDA_H

#include "cache/sys.h"

/* The id of the one allocation that holds the whole range, plus one. 0 if there is none. */
uint64_t cuda_buffer_id(struct range range);
/* The whole allocation, if it is no larger than `limit`. */
struct range cuda_widen(struct range range, size_t limit);
/* For a pending entry: whether it may be cached. If so, cuda_close_stale() looks after it. */
bool cuda_watch(struct range range);
/* Closes the entries of freed allocations, whose keys could collide with a new registration's on EFA. */
void cuda_close_stale(void);
/* For the reaper: finds freed allocations with no call from the program. Returns when to run next. */
uint64_t cuda_chores(uint64_t now_ns);
void cuda_forked(void);

#endif

/*
 * The extents of attached System V segments, which shmdt is not told. A forked child keeps them, as it keeps
 * the segments. These functions take no lock, and may run in any hook and in a signal handler.
 */
#ifndef HOOKS_MMAP_SEGMENTS_H
#define HOOKS_MMAP_SEGMENTS_H

#include "base/range.h"

/* The pages of a segment at this address. If its size is unknown, they reach the top of the address space. */
struct range segment_range(int id, uintptr_t address);
void segment_attached(int id, uintptr_t address);
/* Forgets the segment at this address, and returns its pages as segment_range() does. */
struct range segment_detaching(uintptr_t address);

#endif

/*
 * Memory for fimrc's own tables, taken from the kernel and never from malloc. These functions take no lock
 * and may be called anywhere.
 */
#ifndef BASE_RESERVE_H
#define BASE_RESERVE_H

#include "base/range.h"

enum { HUGE_PAGE = 2 << 20 };

/*
 * Returns zeroed memory that is resident only where it is touched, or NULL. A guard page on each side keeps
 * the kernel from merging it into a mapping that userfaultfd watches.
 */
void *reserve_memory(size_t size);
/* For a small table that is used all over. One call costs less than two faults for each page. */
void reserve_populate(const volatile void *memory, size_t size);
void unreserve_memory(void *memory, size_t size);
/* The same, where the caller sees to the pages between the guards. `size` is in whole pages. */
void unreserve_guards(void *memory, size_t size);
/* Whether the range lies within such memory. */
bool reserve_covers(struct range range);

/* Like reserve_memory(), but starting on a huge page. It cannot be given back. */
void *reserve_huge_aligned(size_t size);
/* Asks for huge pages under memory that is all in use, since hits in a large table are bound by the TLB. */
void collapse_to_huge_pages(const volatile void *memory, size_t size);

#endif

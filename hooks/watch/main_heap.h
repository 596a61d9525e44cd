/*
 * What is known of the heap that ends at the program's break. While its end is watched, each piece by which
 * it grows is a new mapping, and before Linux 6.11 to ask about one lists them all. But such a piece is
 * private memory until a call changes it.
 *
 * This module takes no lock, so it may run in any hook and in a signal handler.
 */
#ifndef HOOKS_WATCH_MAIN_HEAP_H
#define HOOKS_WATCH_MAIN_HEAP_H

#include "base/range.h"

/* The hooks follow the mapping calls from now on. */
void main_heap_start(void);
/* These pages may have been replaced or protected. */
void main_heap_note_change(struct range pages);

/* Finds unchanged pages around the address. */
bool main_heap_find(uintptr_t address, struct range *pages);
/*
 * Takes the heap's last page out of a range that is to be watched for `address`. Each new piece then merges
 * with that page, and later with the watched part.
 */
void main_heap_spare_last_page(struct range *pages, uintptr_t address);

#endif

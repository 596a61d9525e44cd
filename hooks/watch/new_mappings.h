/*
 * The latest private mappings that the hooks saw being made, by mmap or by malloc. A miss in one of them need
 * not look for stacks. Before Linux 6.11 it need not ask the kernel either, which would list every mapping.
 *
 * This module takes no lock, so it may run in any hook and in a signal handler.
 */
#ifndef HOOKS_WATCH_NEW_MAPPINGS_H
#define HOOKS_WATCH_NEW_MAPPINGS_H

#include "base/range.h"

/* The pages are anonymous, readable and writable, and the program has not been given their address yet. */
void new_mappings_add(struct range pages);
void new_mappings_forget(struct range range);
bool new_mappings_find(uintptr_t address, struct range *pages);

#endif

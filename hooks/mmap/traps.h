/*
 * Remembers whether the program has made pages fault in a way that the kernel's list of mappings does not
 * show: with a guard marker or a protection key. It takes no lock, and may run in any hook and in a signal
 * handler.
 */
#ifndef HOOKS_MMAP_TRAPS_H
#define HOOKS_MMAP_TRAPS_H

#include <stdbool.h>

void traps_note(void);
bool traps_seen(void);

#endif

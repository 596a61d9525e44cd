/*
 * What a fork does to pinned pages. libibverbs, once ibv_fork_init() has run, marks the pages that it
 * registers with MADV_DONTFORK, and this module remembers whether that advice has been seen.
 *
 * It takes no lock. fork_endangers_pins() is for program context, and the rest may run in any hook and in a
 * signal handler.
 */
#ifndef HOOKS_MMAP_FORK_PINS_H
#define HOOKS_MMAP_FORK_PINS_H

#include <stdbool.h>

void fork_pins_note_dontfork(void);
/* Whether registering a page may hide it from forked children. */
bool pins_hidden_from_children(void);
/* Whether registered pages may be missing or stale after a fork, so idle entries must close before one. */
bool fork_endangers_pins(void);

#endif

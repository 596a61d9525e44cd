/*
 * Finds a thread's stack from its descriptor, the record that glibc keeps at the top of that stack.
 * pthread_getattr_np() would say the same, but it allocates, and so gives the thread a malloc arena.
 *
 * Both functions return whole pages, with the guard. They return an empty range if the descriptor names no
 * stack around itself, as the main thread's does not. They take no lock.
 */
#ifndef HOOKS_WATCH_DESCRIPTOR_H
#define HOOKS_WATCH_DESCRIPTOR_H

#include "base/range.h"

/* This one may be called anywhere. */
struct range descriptor_own_stack(void);
/*
 * For another thread, which may end at any moment. `robust_list` is where its list of robust mutexes begins.
 * The caller holds `known_mappings_lock`.
 */
struct range descriptor_other_stack(uintptr_t robust_list);

#endif

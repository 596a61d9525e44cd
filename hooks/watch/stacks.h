/*
 * Tells stacks from other private memory, which the kernel does not. A stack may share a mapping with its
 * neighbour, and may lie in several.
 *
 * The stack of the main thread or of a recorded thread is a KIND_STACK. libc starts other threads, such as
 * C11's and a timer's, without calling pthread_create. Nothing tells us of their end, so each has a
 * KIND_UNRECORDED_STACK.
 *
 * The caller holds `known_mappings_lock`, except for stacks_init(). Program context and the allocator's
 * hooks.
 */
#ifndef HOOKS_WATCH_STACKS_H
#define HOOKS_WATCH_STACKS_H

#include "hooks/watch/maps.h"

void stacks_init(void);
/* Narrows a private mapping to the stack that holds `address`, or else to a part that has no stack. */
void stacks_narrow(struct mapping *mapping, uintptr_t address);
/* Call it before looking at what is remembered, which may date from before the calling thread began. */
void stacks_notice_caller(void);

#endif

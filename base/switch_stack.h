/*
 * Runs a function on another stack, for work that needs more than a miss may take. It has no state or lock.
 */
#ifndef BASE_SWITCH_STACK_H
#define BASE_SWITCH_STACK_H

#include "base/compiler.h"

/* `top` is the end of the stack, aligned to 16 bytes. A trace from `action` continues into our caller. */
HIDDEN void call_on_stack(void (*action)(void), void *top);

#endif

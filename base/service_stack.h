/*
 * The stacks of fimrc's threads. They are fimrc's own memory, so that mlockall leaves them out. glibc takes a
 * thread's copy of the program's thread-local variables out of its stack, and those may be large. A forked
 * child keeps its parent's stacks, because it may have pointers to those variables.
 *
 * This module takes no lock. Its functions are for program context.
 */
#ifndef BASE_SERVICE_STACK_H
#define BASE_SERVICE_STACK_H

#include "base/range.h"

/* Call it once. It takes the loader's lock. */
void service_stacks_init(void);

/* Returns a range that starts at 0 if there is no room. */
struct range service_stack_take(void);
void service_stack_give_back(struct range stack);

/* For a new thread on that stack. Discards the pages of thread-local variables that glibc has just zeroed. */
void service_stack_trim(struct range stack);

#endif

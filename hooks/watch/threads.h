/*
 * The recorded threads, which are those that came through the pthread_create interposer here. glibc discards
 * and reuses the pages of a stack where no interposer sees it, but only once its thread has ended. So the
 * entries on a recorded thread's stack are invalidated as that thread ends.
 *
 * This module takes no lock. The interposer may run before any constructor, and the rest is for program
 * context and the allocator's hooks.
 */
#ifndef HOOKS_WATCH_THREADS_H
#define HOOKS_WATCH_THREADS_H

#include "base/range.h"

/* What the recorded threads of this process have at and around an address. */
struct thread_survey {
    struct range range; /* The stack that holds the address, or else the gap between stacks that does. */
    bool on_stack;
    uint32_t running; /* How many threads were found. It is valid only if the address is on no stack. */
};

struct thread_survey threads_survey(uintptr_t address);
bool threads_is_recorded(long thread_id);
bool threads_is_self_recorded(void);

/* These two only ever rise. */
uint32_t threads_created(void);
uint32_t threads_ended(void);

#endif

/*
 * Gives each thread a context when it first needs one. These functions take the table's lock. Program
 * context.
 */
#ifndef CACHE_THREAD_CONTEXT_H
#define CACHE_THREAD_CONTEXT_H

#include "cache/types.h"

/*
 * What the inline hit uses. It is NULL before the thread's first miss, and always where there is no
 * membarrier or the thread gives its context back.
 */
extern HIDDEN __thread struct thread_context *fast_thread_context;

/* Returns the calling thread's context, or NULL if none can be had. */
struct thread_context *thread_context_get(void);
/* Leaves the calling thread's context, if it has one, to a later thread. */
void thread_context_release(void);
/* For the end of the program's own call. Among very many threads, this gives the context back. */
void thread_context_end_call(void);

#endif

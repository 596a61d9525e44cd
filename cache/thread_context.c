#include "cache/thread_context.h"

#include "base/program_threads.h"
#include "cache/core/lock.h"
#include "cache/core/refcount.h"
#include "cache/start.h"

/* Each context makes a page resident, so the threads beyond these have one only for the length of a call. */
enum { LAST_KEPT_ID = 1024 };

__thread struct thread_context *fast_thread_context;

static bool has_borrowed_context(void)
{
    return own_thread_context && own_thread_context->id > LAST_KEPT_ID;
}

struct thread_context *thread_context_get(void)
{
    if (likely(own_thread_context))
        return own_thread_context;
    cache_reinit_after_fork();
    if (!cache_reentered())
        program_threads_add_self();
    table_lock();
    own_thread_context = contexts_claim();
    table_unlock();
    if (!refcount_needs_fence() && !has_borrowed_context())
        fast_thread_context = own_thread_context;
    return own_thread_context;
}

void thread_context_release(void)
{
    if (!own_thread_context)
        return;
    table_lock();
    contexts_vacate(own_thread_context);
    fast_thread_context = NULL;
    own_thread_context = NULL;
    table_unlock();
}

void thread_context_end_call(void)
{
    if (unlikely(has_borrowed_context()))
        thread_context_release();
}

/* What happens when the library is loaded, when a thread ends, and when the process exits. */
#include "base/fork.h"
#include "base/program_threads.h"
#include "base/service.h"
#include "cache/cache.h"
#include "cache/invalidate.h"
#include "hooks/malloc/start.h"
#include "shim/attachment.h"
#include "shim/core/runtime.h"
#include "shim/reporter.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>

/* The services are about to stop, so nothing may be left for them to do. */
static void on_last_thread_exit(void)
{
    if (!cache_is_started())
        return;
    cache_flush();
    hooks_release_all();
}

static void on_use(void)
{
    attachment_note();
    reporter_start();
}

__attribute__((constructor)) static void on_load(void)
{
    static const struct thread_exit_handlers exit_handlers = {
        .each = thread_context_release,
        .last = on_last_thread_exit,
        .last_fabric = reporter_note_last_fabric,
    };
    const int saved_errno = errno;

    fork_init();
    hooks_init();
    program_threads_init(&exit_handlers);
    attachment_init();
    runtime_notify_on_use(on_use);
    errno = saved_errno;
}

/* A handler runs with its signal blocked, and may have interrupted the holder of a lock that a close needs.
 */
static bool may_be_in_signal_handler(void)
{
    sigset_t blocked;

    sigemptyset(&blocked);
    pthread_sigmask(SIG_BLOCK, NULL, &blocked);
    for (int number = 1; number < NSIG; number++) {
        struct sigaction action;

        if (sigismember(&blocked, number) == 1 && sigaction(number, NULL, &action) == 0 &&
            action.sa_handler != SIG_DFL && action.sa_handler != SIG_IGN)
            return true;
    }
    return false;
}

/*
 * libfabric's destructor comes later and unloads the providers, so the reaper must then be out of them. Other
 * destructors and threads may still be using memory and calling us. So the reaper first closes what is open
 * on our account, and nothing is torn down.
 */
__attribute__((destructor)) static void on_unload(void)
{
    reporter_finish();
    attachment_explain_absence();
    if (!cache_is_running())
        return;
    if (!services_are_banned() && !may_be_in_signal_handler()) {
        cache_invalidate(EVERYTHING, CAUSE_UNPINNING);
        cache_await_reaper();
    }
    cache_retire_reaper();
}

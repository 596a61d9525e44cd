#include "base/program_threads.h"

#include "base/lock.h"
#include "base/service.h"
#include "base/service_arena.h"

#include <errno.h>

/* It is NULL until `exit_key` exists. */
static INHERITED const struct thread_exit_handlers *exit_handlers;
static INHERITED pthread_key_t exit_key;

DEFINE_LOCK(last_thread_lock);
static PER_PROCESS _Atomic uint32_t thread_count;  /* Those that use fimrc. */
static PER_PROCESS _Atomic uint32_t started_count; /* Those that the hook has seen, whether they do or not. */
static INHERITED uint32_t fabric_count;
static __thread bool counted;

static void stop_idle_services(void)
{
    ASSERT_LOCKED(&last_thread_lock);
    if (exit_handlers)
        exit_handlers->last();
    service_stop_idle();
}

void program_threads_stop_services(void)
{
    lock_acquire(&last_thread_lock);
    stop_idle_services();
    service_stop_all();
    lock_release(&last_thread_lock);
}

void program_threads_add_fabric(void)
{
    lock_acquire(&last_thread_lock);
    if (fabric_count++ == 0)
        service_arena_keep_room();
    lock_release(&last_thread_lock);
}

void program_threads_remove_fabric(void)
{
    const int saved_errno = errno;
    int cancellation;

    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellation);
    lock_acquire(&last_thread_lock);
    ASSERT(fabric_count > 0);
    if (--fabric_count == 0) {
        stop_idle_services();
        service_arena_give_up_room();
        if (exit_handlers)
            exit_handlers->last_fabric();
    }
    lock_release(&last_thread_lock);
    pthread_setcancelstate(cancellation, NULL);
    errno = saved_errno;
}

static void stop_if_no_thread_is_left(void)
{
    ASSERT_LOCKED(&last_thread_lock);
    if (!thread_count && !started_count) {
        exit_handlers->last();
        service_stop_all();
    }
}

void program_threads_note_start(void)
{
    started_count++;
}

/* The thread that has forked is not among its child's `started_count`. */
void program_threads_note_end(void)
{
    service_arena_note_thread_end();
    atomic_decrement_to_zero(&started_count);
    if (thread_count || started_count || !exit_handlers)
        return;
    lock_acquire(&last_thread_lock);
    stop_if_no_thread_is_left();
    lock_release(&last_thread_lock);
}

/* `counted` stays set until the end, since a handler may come back to program_threads_add_self(). */
static void on_thread_exit(void *unused)
{
    (void)unused;
    exit_handlers->each();
    lock_acquire(&last_thread_lock);
    thread_count--;
    stop_if_no_thread_is_left();
    lock_release(&last_thread_lock);
    counted = false;
}

void program_threads_add_self(void)
{
    if (counted || !exit_handlers || pthread_setspecific(exit_key, &exit_key) != 0)
        return;
    counted = true;
    lock_acquire(&last_thread_lock);
    thread_count++;
    lock_release(&last_thread_lock);
}

bool program_threads_try_add_self(void)
{
    if (counted || !exit_handlers)
        return true;
    if (!lock_try_acquire(&last_thread_lock))
        return false;
    counted = pthread_setspecific(exit_key, &exit_key) == 0;
    if (counted)
        thread_count++;
    lock_release(&last_thread_lock);
    return counted;
}

static void count_forking_thread(void)
{
    counted = false;
    program_threads_add_self();
}
AFTER_FORK(count_forking_thread);

void program_threads_init(const struct thread_exit_handlers *handlers)
{
    if (pthread_key_create(&exit_key, on_thread_exit) == 0)
        exit_handlers = handlers;
    program_threads_add_self();
}

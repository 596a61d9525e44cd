#include "hooks/watch/threads.h"

#include "base/fork.h"
#include "base/program_threads.h"
#include "cache/changes.h"
#include "hooks/watch/config.h"
#include "hooks/watch/descriptor.h"
#include "hooks/watch/next.h"
#include "hooks/watch/packed_range.h"
#include "hooks/watch/replaced.h"
#include "hooks/watch/unwatch.h"

#include <errno.h>
#include <time.h>

enum { MAX_THREADS = 1 << 15 };

struct thread {
    _Atomic int32_t process_id; /* It is 0 in a free slot. A child ignores its parent's slots. */
    _Atomic int32_t thread_id;  /* It is 0 until `stack` is valid. */
    _Atomic uint64_t stack;     /* A packed range. It is empty if the program supplied the stack. */
    void *(*routine)(void *);
    void *argument;
};

static INHERITED struct thread threads[MAX_THREADS];
static INHERITED _Atomic uint32_t slots_used;
static INHERITED _Atomic uint32_t created, ended;
static __thread struct thread *own_thread;

static INHERITED atomic_bool has_exit_key;
static INHERITED pthread_key_t exit_key;
static INHERITED pthread_once_t exit_key_once = PTHREAD_ONCE_INIT;

static int32_t own_process_id(void)
{
    return (int32_t)fork_process_id();
}

/* A sandbox may forbid gettid. The kernel's number for a thread's clock is made from its id. */
static int32_t own_thread_id(void)
{
    enum { CLOCK_TYPE_BITS = 3 };
    clockid_t clock = -1;

    pthread_getcpuclockid(pthread_self(), &clock);
    return ~clock >> CLOCK_TYPE_BITS;
}

/* A later destructor of this thread that registers its stack is treated as an unrecorded thread's call. */
static void end_thread(void *argument)
{
    struct thread *thread = argument;
    const struct range stack = descriptor_own_stack();
    const bool glibc_owns_stack = thread->stack != 0;

    own_thread = NULL;
    thread->thread_id = 0;
    ended++; /* This comes second, so that a survey which found the thread also sees the count rise. */
    thread->process_id = 0;
    if (!glibc_owns_stack)
        return;
    if (hooks_armed) {
        const uint32_t change = cache_change_begin(stack);

        unwatch_before_unmap(stack);
        mapping_replaced(stack);
        cache_change_end(change);
    }
    program_threads_note_end();
}

static void create_exit_key(void)
{
    has_exit_key = pthread_key_create(&exit_key, end_thread) == 0;
}

static void record_self(struct thread *thread, uint64_t packed_stack)
{
    if (pthread_setspecific(exit_key, thread) != 0) {
        thread->process_id = 0;
        return;
    }
    own_thread = thread;
    if (packed_stack)
        program_threads_note_start();
    thread->stack = packed_stack;
    thread->thread_id = own_thread_id();
    if (hooks_armed && packed_stack)
        known_mappings_forget(range_unpack(packed_stack));
}

static void *start_on_glibcs_stack(void *argument)
{
    struct thread *thread = argument;
    void *(*const routine)(void *) = thread->routine;
    void *const routine_argument = thread->argument;
    const uint64_t packed_stack = range_pack(descriptor_own_stack());

    if (packed_stack)
        record_self(thread, packed_stack);
    else
        thread->process_id = 0;
    return routine(routine_argument);
}

/* Such a stack is ordinary memory, which only the program gives back. */
static void *start_on_supplied_stack(void *argument)
{
    struct thread *thread = argument;
    void *(*const routine)(void *) = thread->routine;
    void *const routine_argument = thread->argument;

    record_self(thread, 0);
    return routine(routine_argument);
}

static struct thread *claim_slot(void)
{
    const int32_t process_id = own_process_id();

    for (uint32_t i = 0; i < MAX_THREADS; i++) {
        struct thread *thread = &threads[i];
        int32_t owner = load_relaxed(thread->process_id);

        if (owner == 0 && atomic_compare_exchange_strong(&thread->process_id, &owner, process_id)) {
            atomic_raise_to(&slots_used, i + 1);
            return thread;
        }
    }
    return NULL;
}

static bool supplies_stack(const pthread_attr_t *attributes)
{
    void *base = NULL;
    size_t size = 0;

    if (!attributes || pthread_attr_getstack(attributes, &base, &size) != 0)
        return false;
    /* glibc keeps the top of the stack, and works out the base from that even when the top is NULL. */
    return (uintptr_t)base + size != 0;
}

EXPORT int pthread_create(pthread_t *id, const pthread_attr_t *attributes, void *(*routine)(void *),
                          void *argument)
{
    if (!next_find())
        return EAGAIN;
    pthread_once(&exit_key_once, create_exit_key);
    created++;

    struct thread *thread = has_exit_key ? claim_slot() : NULL;
    if (!thread)
        return next_calls.pthread_create(id, attributes, routine, argument);
    thread->routine = routine;
    thread->argument = argument;

    void *(*const start)(void *) =
        supplies_stack(attributes) ? start_on_supplied_stack : start_on_glibcs_stack;
    const int error = next_calls.pthread_create(id, attributes, start, thread);
    if (error)
        thread->process_id = 0;
    return error;
}

/* The thread that forks keeps its stack. It is the child's main thread, so it is not counted as running. */
static void adopt_forking_thread(void)
{
    if (own_thread && own_thread_id() == own_process_id()) {
        own_thread->thread_id = own_process_id();
        own_thread->process_id = own_process_id();
    }
}
AFTER_FORK(adopt_forking_thread);

struct thread_survey threads_survey(uintptr_t address)
{
    const int32_t process_id = own_process_id();
    struct thread_survey survey = {.range = EVERYTHING};

    if (own_thread && range_contains(range_unpack(own_thread->stack), address))
        return (struct thread_survey){.range = range_unpack(own_thread->stack), .on_stack = true};
    for (uint32_t i = 0; i < slots_used; i++) {
        const int32_t thread_id = threads[i].thread_id;
        const struct range stack = range_unpack(threads[i].stack);

        if (!thread_id || threads[i].process_id != process_id)
            continue;
        if (range_contains(stack, address))
            return (struct thread_survey){.range = stack, .on_stack = true};
        survey.range = range_without(survey.range, stack, address);
        survey.running += thread_id != process_id;
    }
    return survey;
}

/* The kernel lists threads in much the order of their slots, so the search goes on from the last find. */
bool threads_is_recorded(long thread_id)
{
    static INHERITED _Atomic uint32_t last_found;
    const uint32_t count = slots_used;
    const uint32_t first = load_relaxed(last_found);

    for (uint32_t step = 0; step < count; step++) {
        const uint32_t i = (first + step) % count;

        if (threads[i].thread_id == thread_id && threads[i].process_id == own_process_id()) {
            store_relaxed(last_found, i);
            return true;
        }
    }
    return false;
}

bool threads_is_self_recorded(void)
{
    return own_thread != NULL;
}

uint32_t threads_created(void)
{
    return created;
}

uint32_t threads_ended(void)
{
    return ended;
}

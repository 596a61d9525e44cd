#include "base/service_thread.h"

#include "base/clock.h"
#include "base/integer.h"
#include "base/scheduling.h"
#include "base/service_arena.h"
#include "base/service_stack.h"
#include "base/side_heap.h"
#include "base/switch_stack.h"
#include "base/syscall.h"

#include <errno.h>
#include <signal.h>
#include <sys/prctl.h>

/* A new thread begins with one of the first two, which say whether it may refuse its arena. */
enum arena_state { ARENA_OPTIONAL, ARENA_IMPOSED, ARENA_SETTLED, ARENA_REFUSED };
enum { CREATION_STACK_SIZE = 128 << 10, EXIT_ATTEMPTS = 2000, MOST_HOLDERS = 16 };

#define ARENA_PATIENCE_NS (100 * MILLISECOND)

static PER_PROCESS struct service *new_service;
static PER_PROCESS bool has_started, outranks_program;
static INHERITED _Alignas(16) char creation_stack[CREATION_STACK_SIZE];

/* A holder is a thread that has refused its arena, and keeps it from the others until it is dismissed. */
static INHERITED struct service_thread holders[MOST_HOLDERS];
static PER_PROCESS uint32_t holder_count;
static PER_PROCESS _Atomic uint32_t holders_kept; /* The holders at this index and above may end. */

/* Returns false if the thread is not to be the service. It has then kept its arena until it was dismissed. */
static bool settle_in_arena(struct service *service)
{
    const uint32_t place = holders_kept;
    const enum arena_state verdict = service_arena_take() ? ARENA_SETTLED : ARENA_REFUSED;
    uint32_t state = ARENA_OPTIONAL;

    if (!atomic_compare_exchange_strong(&service->arena_state, &state, verdict))
        service->arena_state = ARENA_SETTLED;
    futex_wake(&service->arena_state, 1);
    if (state != ARENA_OPTIONAL || verdict == ARENA_SETTLED)
        return true;
    for (uint32_t kept = holders_kept; kept >= place; kept = holders_kept)
        futex_wait(&holders_kept, kept, NEVER);
    return false;
}

/*
 * An allocator maps memory for a thread at its first call. Later that could take an address which the program
 * has just unmapped and is about to map again, so the creator waits for it. The wait is bounded, since a
 * caller that is forking may hold the allocator's locks. Returns false if the thread has refused its arena.
 */
static bool await_arena(struct service *service, enum arena_state initial)
{
    const uint64_t deadline_ns = clock_ns() + ARENA_PATIENCE_NS;
    uint32_t state = initial;

    while (service->arena_state == initial && clock_ns() < deadline_ns)
        futex_wait(&service->arena_state, initial, deadline_ns);
    atomic_compare_exchange_strong(&service->arena_state, &state, ARENA_SETTLED);
    return state != ARENA_REFUSED;
}

static void *run_service(void *argument)
{
    struct service *service = argument;

    service_stack_trim(service->thread.stack);
    service->thread.id = SYS(gettid, 0);
    SYS(prctl, PR_SET_NAME, service->spec->name);
    scheduling_restore_priority();
    service->shortfall = (uint32_t)min_u64(service->shortfall, scheduling_shortfall());
    if (!service->spec->allocates || settle_in_arena(service))
        service->spec->run();
    return NULL;
}

static bool start_thread(struct service *service, enum arena_state initial)
{
    struct service_thread *thread = &service->thread;
    pthread_attr_t attributes;

    thread->stack = service_stack_take();
    if (!thread->stack.start)
        return false;
    service->arena_state = initial;
    service->shortfall = scheduling_shortfall();
    pthread_attr_init(&attributes);
    pthread_attr_setstack(&attributes, (void *)thread->stack.start, range_size(thread->stack));
    side_heap_depth++; /* The loader allocates the thread's table of thread-local storage. */
    const int error = pthread_create(&thread->handle, &attributes, run_service, service);
    side_heap_depth--;
    pthread_attr_destroy(&attributes);
    if (error) {
        service_stack_give_back(thread->stack);
        return false;
    }
    scheduling_widen_affinity(thread->handle);
    if (outranks_program || scheduling_is_real_time())
        scheduling_raise(thread->handle);
    return true;
}

/* A join returns a little before the thread has left the process, and until then unshare would fail. */
void service_thread_join(const struct service_thread *thread)
{
    const long process_id = SYS(getpid, 0);
    int cancellation;

    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellation);
    if (pthread_join(thread->handle, NULL) == 0)
        service_stack_give_back(thread->stack);
    pthread_setcancelstate(cancellation, NULL);
    for (uint32_t attempt = 0; attempt < EXIT_ATTEMPTS; attempt++) {
        if (SYS(tgkill, process_id, thread->id, 0) != 0)
            return;
        back_off(attempt);
    }
}

/*
 * glibc hands out the arenas of ended threads first, so each refused one is held while the next is tried.
 * Returns whether a thread has accepted its arena, and so has become the service.
 */
static bool start_in_empty_arena(struct service *service, uint32_t most_holders)
{
    while (holder_count < most_holders) {
        holders_kept = holder_count + 1;
        if (!start_thread(service, ARENA_OPTIONAL))
            return false;
        if (await_arena(service, ARENA_OPTIONAL))
            return true;
        holders[holder_count++] = service->thread;
    }
    return false;
}

/* The last to end is the first to be handed out, so this leaves the arenas in their old order. */
void service_threads_release_arenas(void)
{
    while (holder_count) {
        holders_kept = --holder_count;
        futex_wake(&holders_kept, INT32_MAX);
        service_thread_join(&holders[holder_count]);
    }
}

static bool start_in_any_arena(struct service *service)
{
    if (!start_thread(service, ARENA_IMPOSED))
        return false;
    if (service->spec->allocates)
        await_arena(service, ARENA_IMPOSED);
    return true;
}

static void start_new_service(void)
{
    has_started = false;
    if (new_service->spec->allocates) {
        service_arena_give_up_room();
        has_started = start_in_empty_arena(new_service, MOST_HOLDERS);
        service_threads_release_arenas();
    }
    if (!has_started)
        has_started = start_in_any_arena(new_service);
}

/*
 * The first pthread_create has the loader bind names inside libc, which takes kilobytes of stack. The signal
 * mask is set through the kernel, because even the libc calls would cost a miss 400 bytes.
 */
static bool create_threads(void (*create)(void))
{
    const uint64_t all_but_glibcs_own = ~(UINT64_C(3) << 31);
    const int saved_errno = errno;
    uint64_t mask;

    if (SYS(rt_sigprocmask, SIG_BLOCK, &all_but_glibcs_own, &mask, sizeof mask) != 0)
        return false;
    call_on_stack(create, creation_stack + sizeof creation_stack);
    SYS(rt_sigprocmask, SIG_SETMASK, &mask, NULL, sizeof mask);
    errno = saved_errno;
    return true;
}

bool service_thread_start(struct service *service, bool real_time)
{
    new_service = service;
    outranks_program = real_time;
    return create_threads(start_new_service) && has_started;
}

static void end_at_once(void)
{
}

static void start_holders(void)
{
    static const struct service_spec spec = {.name = "fimrc-holder", .run = end_at_once, .allocates = true};
    static PER_PROCESS struct service probe;

    probe.spec = &spec;
    if (start_in_empty_arena(&probe, (uint32_t)min_u64(service_arena_free_count(), MOST_HOLDERS)))
        service_thread_join(&probe.thread);
}

void service_threads_hold_free_arenas(void)
{
    if (service_arena_free_count())
        create_threads(start_holders);
}

#include "base/service.h"

#include "base/clock.h"
#include "base/integer.h"
#include "base/lock.h"
#include "base/scheduling.h"
#include "base/service_arena.h"
#include "base/service_stack.h"
#include "base/side_heap.h"
#include "base/switch_stack.h"
#include "base/syscall.h"

#include <errno.h>
#include <signal.h>
#include <sys/prctl.h>

enum wake_state { AWAKE, WAKE_PENDING, ASLEEP, NAPPING };
/* A new thread begins with one of the first two, which say whether it may refuse its arena. */
enum arena_state { ARENA_OPTIONAL, ARENA_IMPOSED, ARENA_SETTLED, ARENA_REFUSED };
enum { CREATION_STACK_SIZE = 128 << 10, EXIT_ATTEMPTS = 2000, MOST_REFUSED_ARENAS = 16 };

#define NAP_NS (2 * MILLISECOND)
#define ARENA_PATIENCE_NS (100 * MILLISECOND)

static INHERITED atomic_bool banned;

/* The lock guards these five. */
DEFINE_LOCK(services_lock);
static PER_PROCESS struct service *running_services;
static PER_PROCESS struct service *new_service;
static PER_PROCESS atomic_bool real_time;
static PER_PROCESS _Atomic uint32_t holding_arenas;
static INHERITED _Alignas(16) char creation_stack[CREATION_STACK_SIZE];

/* Returns false if the thread is not to be the service. It has then kept its arena until it was dismissed. */
static bool settle_in_arena(struct service *service)
{
    const enum arena_state verdict = service_arena_take() ? ARENA_SETTLED : ARENA_REFUSED;
    uint32_t state = ARENA_OPTIONAL;

    if (!atomic_compare_exchange_strong(&service->arena_state, &state, verdict))
        service->arena_state = ARENA_SETTLED;
    futex_wake(&service->arena_state, 1);
    if (state != ARENA_OPTIONAL || verdict == ARENA_SETTLED)
        return true;
    while (holding_arenas)
        futex_wait(&holding_arenas, true, NEVER);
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
    if (real_time || scheduling_is_real_time())
        scheduling_raise(thread->handle);
    return true;
}

/* A join returns a little before the thread has left the process, and until then unshare would fail. */
static void join(const struct service_thread *thread)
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
 * glibc hands out the arenas of ended threads first, so each refused one is held while the next is tried. A
 * process does this once, since each new arena goes to the program's threads when the service ends.
 */
static bool start_in_empty_arena(struct service *service)
{
    static PER_PROCESS bool has_searched;
    struct service_thread holders[MOST_REFUSED_ARENAS];
    uint32_t refused = 0;
    bool started = false;

    if (has_searched)
        return false;
    has_searched = true;
    holding_arenas = true;
    while (!started && refused < MOST_REFUSED_ARENAS && start_thread(service, ARENA_OPTIONAL)) {
        started = await_arena(service, ARENA_OPTIONAL);
        if (!started)
            holders[refused++] = service->thread;
    }
    holding_arenas = false;
    if (refused)
        futex_wake(&holding_arenas, INT32_MAX);
    while (refused)
        join(&holders[--refused]);
    return started;
}

static bool start_in_any_arena(struct service *service)
{
    if (!start_thread(service, ARENA_IMPOSED))
        return false;
    if (service->spec->allocates)
        await_arena(service, ARENA_IMPOSED);
    return true;
}

static void create_new_service(void)
{
    struct service *service = new_service;

    if (service->spec->allocates)
        service_arena_give_up_room();

    const bool started = service->spec->allocates && start_in_empty_arena(service);
    if (!started && !start_in_any_arena(service))
        return;
    service->next = running_services;
    running_services = service;
    service->running = true;
}

/*
 * The first pthread_create has the loader bind names inside libc, which takes kilobytes of stack. The signal
 * mask is set through the kernel, because even the libc calls would cost a miss 400 bytes.
 */
static void create_thread(struct service *service)
{
    const uint64_t all_but_glibcs_own = ~(UINT64_C(3) << 31);
    const int saved_errno = errno;
    uint64_t mask;

    ASSERT_LOCKED(&services_lock);
    if (SYS(rt_sigprocmask, SIG_BLOCK, &all_but_glibcs_own, &mask, sizeof mask) != 0)
        return;
    new_service = service;
    call_on_stack(create_new_service, creation_stack + sizeof creation_stack);
    SYS(rt_sigprocmask, SIG_SETMASK, &mask, NULL, sizeof mask);
    errno = saved_errno;
}

bool service_start(struct service *service, const struct service_spec *spec)
{
    ASSERT(fork_is_per_process(service));
    if (unlikely(banned))
        return false;
    if (likely(service->running && !service->stopping))
        return true;
    lock_acquire(&services_lock);
    if (!service->running && !banned) {
        service->spec = spec;
        service->stopping = false;
        create_thread(service);
    }
    lock_release(&services_lock);
    return service->running;
}

static bool stop_and_unlink(struct service **link)
{
    struct service *service = *link;

    ASSERT_LOCKED(&services_lock);
    service->stopping = true;
    service_wake(service);
    if (service->spec->interrupt && !service->spec->interrupt())
        return false;
    join(&service->thread);
    *link = service->next;
    service->running = false;
    return true;
}

bool service_stop(struct service *service)
{
    struct service **link = &running_services;

    lock_acquire(&services_lock);
    while (*link && *link != service)
        link = &(*link)->next;
    const bool stopped = !*link || stop_and_unlink(link);
    lock_release(&services_lock);
    return stopped;
}

void service_stop_all(void)
{
    lock_acquire(&services_lock);
    for (struct service **link = &running_services; *link;)
        if (!stop_and_unlink(link))
            link = &(*link)->next;
    lock_release(&services_lock);
}

void service_stop_idle(void)
{
    lock_acquire(&services_lock);
    for (struct service **link = &running_services; *link;)
        if ((*link)->spec->outlasts_fabrics || !stop_and_unlink(link))
            link = &(*link)->next;
    lock_release(&services_lock);
}

void services_ban(void)
{
    banned = true;
}

bool services_are_banned(void)
{
    return banned;
}

void services_outrank_caller(void)
{
    if (real_time || !scheduling_is_real_time())
        return;

    const int saved_errno = errno;
    lock_acquire(&services_lock);
    real_time = true;
    for (const struct service *service = running_services; service; service = service->next)
        scheduling_raise(service->thread.handle);
    lock_release(&services_lock);
    errno = saved_errno;
}

void service_sleep(struct service *service, uint64_t deadline_ns)
{
    const enum wake_state state = atomic_exchange(&service->keeps_napping, false) ? NAPPING : ASLEEP;
    uint32_t expected = AWAKE;

    if (state == NAPPING)
        deadline_ns = min_u64(deadline_ns, clock_ns() + NAP_NS);
    if (atomic_compare_exchange_strong(&service->wake_state, &expected, state))
        futex_wait(&service->wake_state, state, deadline_ns);
    /* This pairs with both kinds of wake, so the work of their callers is now visible. */
    atomic_exchange(&service->wake_state, AWAKE);
}

void service_wake(struct service *service)
{
    const enum wake_state state = atomic_exchange(&service->wake_state, WAKE_PENDING);

    if (state == ASLEEP || state == NAPPING)
        futex_wake(&service->wake_state, 1);
}

void service_wake_soon(struct service *service)
{
    uint32_t expected = NAPPING;

    service->keeps_napping = true;
    if (!atomic_compare_exchange_strong(&service->wake_state, &expected, NAPPING))
        service_wake(service);
}

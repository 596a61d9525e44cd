#include "base/service.h"

#include "base/clock.h"
#include "base/integer.h"
#include "base/lock.h"
#include "base/scheduling.h"
#include "base/service_stack.h"
#include "base/switch_stack.h"
#include "base/syscall.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>

enum wake_state { AWAKE, WAKE_PENDING, ASLEEP, NAPPING };
enum { CREATION_STACK_SIZE = 128 << 10, EXIT_ATTEMPTS = 2000 };

#define NAP_NS (2 * MILLISECOND)
#define ARENA_PATIENCE_NS (100 * MILLISECOND)

static INHERITED atomic_bool banned;
static INHERITED _Atomic uintptr_t arena_address;

/* The lock guards these four. */
DEFINE_LOCK(services_lock);
static PER_PROCESS struct service *running_services;
static PER_PROCESS struct service *new_service;
static PER_PROCESS atomic_bool real_time;
static INHERITED _Alignas(16) char creation_stack[CREATION_STACK_SIZE];

/*
 * glibc keeps the first few small blocks of each size that a thread frees, for that thread alone. Were they
 * the program's, they could hold up the top of its heap for good. So these places are filled with our own.
 */
static void fill_thread_cache(void)
{
    enum { BLOCKS_PER_SIZE = 7, SMALLEST = 24, LARGEST = 1032, STEP = 16 };
    void *volatile blocks[BLOCKS_PER_SIZE];

    for (size_t size = SMALLEST; size <= LARGEST; size += STEP) {
        for (uint32_t i = 0; i < BLOCKS_PER_SIZE; i++)
            blocks[i] = malloc(size);
        for (uint32_t i = 0; i < BLOCKS_PER_SIZE; i++)
            free(blocks[i]);
    }
}

/*
 * An allocator maps memory for a thread at its first call. Later that could take an address which the program
 * has just unmapped and is about to map again, so it is done while the thread's creator waits.
 */
static void take_arena(struct service *service)
{
    void *volatile block = malloc(1);

    arena_address = (uintptr_t)block;
    free(block);
    fill_thread_cache();
    service->lacks_arena = false;
    futex_wake(&service->lacks_arena, 1);
}

/* The wait is bounded, since a caller that is forking may hold the allocator's locks. */
static void await_arena(struct service *service)
{
    const uint64_t deadline_ns = clock_ns() + ARENA_PATIENCE_NS;

    while (service->lacks_arena && clock_ns() < deadline_ns)
        futex_wait(&service->lacks_arena, true, deadline_ns);
}

static void *run_service(void *argument)
{
    struct service *service = argument;

    service_stack_trim(service->stack);
    service->thread_id = SYS(gettid, 0);
    SYS(prctl, PR_SET_NAME, service->spec->name);
    scheduling_restore_priority();
    if (service->lacks_arena)
        take_arena(service);
    service->spec->run();
    return NULL;
}

static bool start_thread(struct service *service)
{
    pthread_attr_t attributes;

    service->stack = service_stack_take();
    if (!service->stack.start)
        return false;
    pthread_attr_init(&attributes);
    pthread_attr_setstack(&attributes, (void *)service->stack.start, range_size(service->stack));
    const int error = pthread_create(&service->thread, &attributes, run_service, service);
    pthread_attr_destroy(&attributes);
    if (error)
        service_stack_give_back(service->stack);
    return !error;
}

static void create_new_service(void)
{
    struct service *service = new_service;

    if (!start_thread(service))
        return;
    scheduling_widen_affinity(service->thread);
    if (real_time || scheduling_is_real_time())
        scheduling_raise(service->thread);
    service->next = running_services;
    running_services = service;
    service->running = true;
    await_arena(service);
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
        service->lacks_arena = spec->allocates;
        create_thread(service);
    }
    lock_release(&services_lock);
    return service->running;
}

/* A join returns a little before the thread has left the process, and until then unshare would fail. */
static void join(const struct service *service)
{
    const long process_id = SYS(getpid, 0);
    int cancellation;

    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellation);
    if (pthread_join(service->thread, NULL) == 0)
        service_stack_give_back(service->stack);
    pthread_setcancelstate(cancellation, NULL);
    for (uint32_t attempt = 0; attempt < EXIT_ATTEMPTS; attempt++) {
        if (SYS(tgkill, process_id, service->thread_id, 0) != 0)
            return;
        back_off(attempt);
    }
}

static bool stop_and_unlink(struct service **link)
{
    struct service *service = *link;

    ASSERT_LOCKED(&services_lock);
    service->stopping = true;
    service_wake(service);
    if (service->spec->interrupt && !service->spec->interrupt())
        return false;
    join(service);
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

uintptr_t services_arena_address(void)
{
    return arena_address;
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
        scheduling_raise(service->thread);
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

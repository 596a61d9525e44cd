#include "base/service.h"

#include "base/clock.h"
#include "base/integer.h"
#include "base/lock.h"
#include "base/scheduling.h"
#include "base/service_thread.h"
#include "base/syscall.h"

#include <errno.h>

enum wake_state { AWAKE, WAKE_PENDING, ASLEEP, NAPPING };

#define NAP_NS (2 * MILLISECOND)

static INHERITED atomic_bool banned;

/* The lock guards these two, and all of base/service_thread.h. */
DEFINE_LOCK(services_lock);
static PER_PROCESS struct service *running_services;
static PER_PROCESS atomic_bool real_time;

static void start_and_link(struct service *service)
{
    ASSERT_LOCKED(&services_lock);
    if (!service_thread_start(service, real_time))
        return;
    service->next = running_services;
    running_services = service;
    service->running = true;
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
        start_and_link(service);
    }
    lock_release(&services_lock);
    return service->running;
}

static bool stop_and_unlink(struct service **link)
{
    struct service *service = *link;

    ASSERT_LOCKED(&services_lock);
    if (service->spec->allocates && !banned)
        service_threads_hold_free_arenas();
    service->stopping = true;
    service_wake(service);

    const bool woken = !service->spec->interrupt || service->spec->interrupt();
    if (woken) {
        service_thread_join(&service->thread);
        *link = service->next;
        service->running = false;
    }
    service_threads_release_arenas();
    return woken;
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

bool service_is_below_caller(const struct service *service)
{
    return unlikely(service->shortfall) && service->running && scheduling_shortfall() < service->shortfall;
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

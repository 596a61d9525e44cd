#include "cache/service.h"

#include "cache/sys.h"

#include <errno.h>
#include <signal.h>
#include <sys/prctl.h>

enum { QUIET, RUNG, ASLEEP };

static struct lock services_lock; /* guards the list, and is held across a start or a stop */
static struct service *services;

static void *run_service(void *argument)
{
    struct service *service = argument;
    SYS(prctl, PR_SET_NAME, service->name);
    service->run();
    return NULL;
}

/* The mask is set through the kernel because the libc calls would cost a miss 400 bytes of stack. */
static bool create_thread(struct service *service)
{
    const uint64_t all_but_glibcs_own = ~(UINT64_C(3) << 31);
    const int saved_errno = errno;
    uint64_t mask;

    SYS(rt_sigprocmask, SIG_BLOCK, &all_but_glibcs_own, &mask, sizeof mask);
    const bool created = pthread_create(&service->thread, NULL, run_service, service) == 0;
    SYS(rt_sigprocmask, SIG_SETMASK, &mask, NULL, sizeof mask);
    errno = saved_errno;
    return created;
}

bool service_start(struct service *service)
{
    if (likely(service->running && !service->stopping))
        return true;
    lock_take(&services_lock);
    if (!service->running) {
        service->stopping = false;
        if (create_thread(service)) {
            service->next = services;
            services = service;
            service->running = true;
        }
    }
    lock_drop(&services_lock);
    return service->running;
}

static void stop_locked(struct service **link)
{
    struct service *service = *link;
    int cancellation;

    service->stopping = true;
    service_wake(service);
    if (service->interrupt)
        service->interrupt();
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellation);
    pthread_join(service->thread, NULL);
    pthread_setcancelstate(cancellation, NULL);
    *link = service->next;
    service->running = false;
}

void service_stop(struct service *service)
{
    lock_take(&services_lock);
    for (struct service **link = &services; *link; link = &(*link)->next) {
        if (*link == service) {
            stop_locked(link);
            break;
        }
    }
    lock_drop(&services_lock);
}

void service_stop_all(void)
{
    lock_take(&services_lock);
    while (services)
        stop_locked(&services);
    lock_drop(&services_lock);
}

void service_forget_all(void)
{
    for (; services; services = services->next)
        services->running = false;
    services_lock.word = 0;
}

void service_sleep(struct service *service, uint64_t deadline_ns)
{
    uint32_t expected = QUIET;
    if (atomic_compare_exchange_strong(&service->bell, &expected, ASLEEP))
        sys_wait(&service->bell, ASLEEP, deadline_ns);
    atomic_exchange(&service->bell, QUIET); /* pairs with service_wake(): its caller's work is now visible */
}

void service_wake(struct service *service)
{
    if (atomic_exchange(&service->bell, RUNG) == ASLEEP)
        sys_wake(&service->bell, 1);
}

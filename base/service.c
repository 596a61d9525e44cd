#include "base/service.h"

#include "base/lock.h"
#include "base/syscall.h"

#include <errno.h>
#include <signal.h>
#include <sys/prctl.h>

enum wake_state { AWAKE, WAKE_PENDING, ASLEEP };

DEFINE_LOCK(services_lock);
static PER_PROCESS struct service *running_services;

static void *run_service(void *argument)
{
    const struct service *service = argument;

    SYS(prctl, PR_SET_NAME, service->spec->name);
    service->spec->run();
    return NULL;
}

/* The signal mask is set through the kernel, because the libc calls would cost a miss 400 bytes of stack. */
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

bool service_start(struct service *service, const struct service_spec *spec)
{
    ASSERT(fork_is_per_process(service));
    if (likely(service->running && !service->stopping))
        return true;
    lock_acquire(&services_lock);
    if (!service->running) {
        service->spec = spec;
        service->stopping = false;
        if (create_thread(service)) {
            service->next = running_services;
            running_services = service;
            service->running = true;
        }
    }
    lock_release(&services_lock);
    return service->running;
}

static void stop_and_unlink(struct service **link)
{
    struct service *service = *link;
    int cancellation;

    ASSERT_LOCKED(&services_lock);
    service->stopping = true;
    service_wake(service);
    if (service->spec->interrupt)
        service->spec->interrupt();
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellation);
    pthread_join(service->thread, NULL);
    pthread_setcancelstate(cancellation, NULL);
    *link = service->next;
    service->running = false;
}

void service_stop(struct service *service)
{
    lock_acquire(&services_lock);
    for (struct service **link = &running_services; *link; link = &(*link)->next) {
        if (*link == service) {
            stop_and_unlink(link);
            break;
        }
    }
    lock_release(&services_lock);
}

void service_stop_all(void)
{
    lock_acquire(&services_lock);
    while (running_services)
        stop_and_unlink(&running_services);
    lock_release(&services_lock);
}

void service_sleep(struct service *service, uint64_t deadline_ns)
{
    uint32_t expected = AWAKE;

    if (atomic_compare_exchange_strong(&service->wake_state, &expected, ASLEEP))
        futex_wait(&service->wake_state, ASLEEP, deadline_ns);
    /* This pairs with service_wake(), so the work of its caller is now visible. */
    atomic_exchange(&service->wake_state, AWAKE);
}

void service_wake(struct service *service)
{
    if (atomic_exchange(&service->wake_state, WAKE_PENDING) == ASLEEP)
        futex_wake(&service->wake_state, 1);
}

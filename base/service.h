/*
 * Services, which are fimrc's own background threads. They block every signal, and a forked child has none.
 * `services_lock` is held across each start and stop. Program context, unless a function says otherwise.
 */
#ifndef BASE_SERVICE_H
#define BASE_SERVICE_H

#include "base/atomics.h"
#include "base/fork.h"

#include <pthread.h>

struct service_spec {
    const char *name;
    void (*run)(void);       /* Returns once `stopping` is set. */
    void (*interrupt)(void); /* Needed only if run() waits elsewhere than in service_sleep(). */
};

/* Define each one PER_PROCESS. */
struct service {
    const struct service_spec *spec;
    atomic_bool running, stopping;
    _Atomic uint32_t wake_state;
    pthread_t thread;
    struct service *next;
};

/* Does nothing if the service already runs. Returns false if no thread could be had. */
bool service_start(struct service *service, const struct service_spec *spec);
void service_stop(struct service *service);
void service_stop_all(void);

/* Sleeps until service_wake() or the deadline, which is a time of clock_ns() or NEVER. No wake is lost. */
void service_sleep(struct service *service, uint64_t deadline_ns);
/* This one may be called anywhere, signal handlers included. */
void service_wake(struct service *service);

#endif

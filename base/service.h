/*
 * Services, which are fimrc's own background threads. They block every signal, and a forked child has none.
 * `services_lock` is held across each start and stop. Program context, unless a function says otherwise.
 */
#ifndef BASE_SERVICE_H
#define BASE_SERVICE_H

#include "base/atomics.h"
#include "base/fork.h"
#include "base/range.h"

#include <pthread.h>

struct service_spec {
    const char *name;
    void (*run)(void); /* Returns once `stopping` is set. */
    /* Needed only if run() waits elsewhere than in service_sleep(). Returns false if it has failed. */
    bool (*interrupt)(void);
    bool allocates;        /* It calls malloc or free. */
    bool outlasts_fabrics; /* It has work even when no fabric is open. */
};

struct service_thread {
    pthread_t handle;
    struct range stack;
    long id;
};

/* Define each one PER_PROCESS. */
struct service {
    const struct service_spec *spec;
    atomic_bool running, stopping;
    _Atomic uint32_t arena_state;
    _Atomic uint32_t wake_state;
    _Atomic uint32_t shortfall; /* Its thread's scheduling_shortfall(), or its creator's if that is less. */
    atomic_bool keeps_napping;  /* service_wake_soon() has been called since the last sleep began. */
    struct service_thread thread;
    struct service *next;
};

/* Does nothing if the service already runs. Returns false if no thread could be had. */
bool service_start(struct service *service, const struct service_spec *spec);
/* Returns when the kernel no longer counts the thread. False means it could not be woken, and runs on. */
bool service_stop(struct service *service);
void service_stop_all(void);
/* Stops all but those that outlast fabrics. */
void service_stop_idle(void);

/* From now on service_start() fails. */
void services_ban(void);
/* This one may be called anywhere. */
bool services_are_banned(void);
/* If the calling thread has a real-time priority, puts the services above it, so it cannot starve them. */
void services_outrank_caller(void);

/* Whether it has inherited a lowered priority that it cannot undo, and the calling thread's is higher. */
bool service_is_below_caller(const struct service *service);

/* Sleeps until service_wake() or the deadline, which is a time of clock_ns() or NEVER. No wake is lost. */
void service_sleep(struct service *service, uint64_t deadline_ns);
/* These two may be called anywhere, signal handlers included. */
void service_wake(struct service *service);
/*
 * The same, but it may take 2 ms. While such calls keep coming, the service wakes by itself that often, which
 * spares each caller a system call.
 */
void service_wake_soon(struct service *service);

#endif

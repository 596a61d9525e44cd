/*
 * fimrc's background threads. They block every signal, and they end when the last program thread that fimrc
 * knows has ended, so they never keep a process alive. A forked child has none. Program context only.
 */
#ifndef CACHE_SERVICE_H
#define CACHE_SERVICE_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

struct service {
    const char *name;
    void (*run)(void);       /* returns once `stopping` is set */
    void (*interrupt)(void); /* needed only if run() waits elsewhere than in service_sleep() */

    atomic_bool running, stopping;
    _Atomic uint32_t bell;
    pthread_t thread;
    struct service *next;
};

/* Does nothing if it already runs. False if no thread could be had. */
bool service_start(struct service *service);
void service_stop(struct service *service);
void service_stop_all(void);
void service_forget_all(void); /* in a forked child */

/* Sleeps until service_wake() or the deadline, a time of clock_ns() or UINT64_MAX. No wake is lost. */
void service_sleep(struct service *service, uint64_t deadline_ns);
/* Any context, signal handlers included. */
void service_wake(struct service *service);

/* CLOCK_MONOTONIC. */
uint64_t clock_ns(void);

#endif

/*
 * Starts and joins the threads of services, and leads one that allocates to an empty malloc arena.
 *
 * This module owns the threads that hold arenas meanwhile. It is for base/service.c, whose `services_lock`
 * guards it.
 */
#ifndef BASE_SERVICE_THREAD_H
#define BASE_SERVICE_THREAD_H

#include "base/service.h"

/* Sets the service's `thread`, or returns false. With `real_time` it outranks the program's threads. */
bool service_thread_start(struct service *service, bool real_time);
void service_thread_join(const struct service_thread *thread);

/*
 * These go around the end of a service that allocates. Its empty arena would otherwise be the first to go to
 * a new thread of the program, which could then not reuse the free space in those of its ended threads.
 */
void service_threads_hold_free_arenas(void);
void service_threads_release_arenas(void);

#endif

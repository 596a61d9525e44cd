/*
 * Where and at what priority fimrc's threads run. A new thread inherits both from its creator, which may be
 * a real-time poller that never leaves its one core, and the program's other threads may have to wait for
 * ours.
 *
 * A sandbox may forbid changes of scheduling, so none is made unless the program has made one itself. This
 * module takes no lock. Program context.
 */
#ifndef BASE_SCHEDULING_H
#define BASE_SCHEDULING_H

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

/* The first call takes the main thread's cores and priority for those that the process was started with. */
void scheduling_init(void);

/* For the creator. Lets the thread use the cores that the process was started with, too. */
void scheduling_widen_affinity(pthread_t thread);
/* For the new thread. Undoes a lowered priority, if the kernel allows that. */
void scheduling_restore_priority(void);
/* By how many steps of nice the caller is below the priority that the process was started with. */
uint32_t scheduling_shortfall(void);

bool scheduling_is_real_time(void);
/* Gives the thread the highest real-time priority that the kernel allows. */
void scheduling_raise(pthread_t thread);

#endif

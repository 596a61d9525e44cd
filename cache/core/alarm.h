/*
 * What wakes the reaper. It is apart from the reaper's work so that the code which the reaper calls can use
 * it.
 */
#ifndef CACHE_CORE_ALARM_H
#define CACHE_CORE_ALARM_H

#include "base/service.h"

extern HIDDEN struct service reaper_service;

/* These three take no lock and may be called anywhere. */
void alarm_wake(void);
void alarm_wake_soon(void);
/* Says that some entry may have been taken for held when it is not. */
void alarm_request_recount(void);

bool alarm_recount_requested(void);
void alarm_clear_recount(void);

/* The reaper's periodic jobs. Each runs only while there are entries for it to look at. */
enum alarm { ALARM_IDLE, ALARM_HOLDS, ALARM_COUNT };

/* Returns NEVER if the job is turned off. */
uint64_t alarm_period_ns(enum alarm alarm);

/* These need the table's lock. The first does nothing if the alarm is set already. */
void alarm_start(enum alarm alarm);
void alarm_repeat(enum alarm alarm, uint64_t now_ns);
void alarm_stop(enum alarm alarm);
/* Returns NEVER while the alarm is stopped. */
uint64_t alarm_due_ns(enum alarm alarm);

#endif

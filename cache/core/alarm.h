/*
 * What wakes the reaper. It is apart from the reaper's work so that the code which the reaper calls can use
 * it.
 */
#ifndef CACHE_CORE_ALARM_H
#define CACHE_CORE_ALARM_H

#include "base/service.h"

extern HIDDEN struct service reaper_service;

/* These two take no lock and may be called anywhere. */
void alarm_wake(void);
/* Says that some entry may have been taken for held when it is not. */
void alarm_request_recount(void);

bool alarm_recount_requested(void);
void alarm_clear_recount(void);

/* Ticks drive the idle timeout, and run only while there are idle entries. These need the table's lock. */
void alarm_start_ticks(void);
void alarm_schedule_tick(uint64_t now_ns);
void alarm_stop_ticks(void);
/* Returns NEVER while the ticks are stopped. */
uint64_t alarm_next_tick_ns(void);

#endif

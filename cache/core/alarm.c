#include "cache/core/alarm.h"

#include "base/clock.h"
#include "cache/core/mutex.h"
#include "cache/core/table.h"

#define SHORTEST_TICK_NS (MILLISECOND / 8)

PER_PROCESS struct service reaper_service;

static PER_PROCESS atomic_bool recount_requested;
static PER_PROCESS uint64_t next_tick_ns; /* It is 0 while the ticks are stopped. */

void alarm_wake(void)
{
    service_wake(&reaper_service);
}

void alarm_request_recount(void)
{
    if (!atomic_exchange(&recount_requested, true))
        alarm_wake();
}

bool alarm_recount_requested(void)
{
    return recount_requested;
}

void alarm_clear_recount(void)
{
    recount_requested = false;
}

void alarm_schedule_tick(uint64_t now_ns)
{
    ASSERT_TABLE_LOCKED();
    next_tick_ns = now_ns + max_u64(table.config.idle_timeout_ns / TICKS_PER_TIMEOUT, SHORTEST_TICK_NS);
}

void alarm_start_ticks(void)
{
    if (next_tick_ns || table.config.idle_timeout_ns == NEVER)
        return;
    alarm_schedule_tick(clock_ns());
    alarm_wake();
}

void alarm_stop_ticks(void)
{
    ASSERT_TABLE_LOCKED();
    next_tick_ns = 0;
}

uint64_t alarm_next_tick_ns(void)
{
    return next_tick_ns ? next_tick_ns : NEVER;
}

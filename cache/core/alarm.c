#include "cache/core/alarm.h"

#include "base/clock.h"
#include "cache/core/mutex.h"
#include "cache/core/table.h"

#define SHORTEST_TICK_NS (MILLISECOND / 8)

PER_PROCESS struct service reaper_service;

static PER_PROCESS atomic_bool recount_requested;
static PER_PROCESS uint64_t due_ns[ALARM_COUNT]; /* Each is 0 while its alarm is stopped. */

void alarm_wake(void)
{
    service_wake(&reaper_service);
}

void alarm_wake_soon(void)
{
    service_wake_soon(&reaper_service);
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

uint64_t alarm_period_ns(enum alarm alarm)
{
    const uint64_t timeout_ns =
        alarm == ALARM_IDLE ? table.config.idle_timeout_ns : table.config.long_hold_ns;

    if (timeout_ns == NEVER)
        return NEVER;
    return max_u64(timeout_ns / TICKS_PER_TIMEOUT, SHORTEST_TICK_NS);
}

void alarm_repeat(enum alarm alarm, uint64_t now_ns)
{
    ASSERT_TABLE_LOCKED();
    due_ns[alarm] = now_ns + alarm_period_ns(alarm);
}

void alarm_start(enum alarm alarm)
{
    if (due_ns[alarm] || alarm_period_ns(alarm) == NEVER)
        return;
    alarm_repeat(alarm, clock_ns());
    alarm_wake();
}

void alarm_stop(enum alarm alarm)
{
    ASSERT_TABLE_LOCKED();
    due_ns[alarm] = 0;
}

uint64_t alarm_due_ns(enum alarm alarm)
{
    return due_ns[alarm] ? due_ns[alarm] : NEVER;
}

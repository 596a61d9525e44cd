#include "cache/reaper.h"

#include "base/clock.h"
#include "base/syscall.h"
#include "cache/core/alarm.h"
#include "cache/core/close.h"
#include "cache/core/entry.h"
#include "cache/core/holds.h"
#include "cache/core/lock.h"
#include "cache/core/quarantine.h"
#include "cache/core/refcount.h"
#include "cache/core/table.h"
#include "cache/start.h"

enum { ENTRIES_PER_LOCKING = 1024 };
/* A wait for a round lasts a second if no close ends, and at most ten while closes do. */
enum { ROUND_PATIENCE = 5000, FRUITLESS_SLEEP = 10 };
enum need { NEED_ORDINARY, NEED_URGENT };

#define PAUSE_PATIENCE_NS SECOND
#define SLEEP_NS (2 * MILLISECOND)
/*
 * A close may need a provider's lock that the waiting thread holds, so a wait that failed is not soon
 * repeated.
 */
#define WAITS_SUSPENDED_NS (60 * SECOND)
#define RECOUNT_INTERVAL_NS (100 * MILLISECOND)

static PER_PROCESS _Atomic uint32_t pauses;
static PER_PROCESS _Atomic uint32_t
    forks; /* Each has paused the reaper, and may be waiting for any thread. */
static PER_PROCESS atomic_bool retired;
static PER_PROCESS _Atomic uint32_t in_provider;
static PER_PROCESS atomic_bool turned_away; /* A pause has kept the reaper from work that it still owes. */
static PER_PROCESS uint64_t next_recount_ns;

/* A thread that waits for a round draws a ticket. A round answers those that were drawn before it began. */
static PER_PROCESS _Atomic uint32_t tickets_drawn, tickets_answered;
static PER_PROCESS _Atomic uint64_t no_waits_until_ns;
static __thread bool is_reaper;

/* These two go around a call into a provider or a driver. The first returns false if the reaper is paused. */
static bool enter_provider(void)
{
    in_provider = true; /* This pairs with pause_reaper(), so one of us sees the other. */
    if (!pauses)
        return true;
    turned_away = true; /* This pairs with resume_reaper() in the same way. */
    if (!pauses)
        alarm_wake();
    return false;
}

static void leave_provider(void)
{
    in_provider = false;
    if (pauses)
        futex_wake(&in_provider, INT32_MAX);
}

/* Returns when to run them next. */
static uint64_t run_chores(uint64_t now_ns)
{
    const uint64_t next_ns = enter_provider() ? table.config.chores(now_ns) : NEVER;

    leave_provider();
    return next_ns;
}

static void work_through_close_queue(void)
{
    bool allowed = true;

    quarantine_release_ready();
    while (lists.close_queue && allowed) {
        allowed = enter_provider();
        if (allowed)
            close_queued(1);
        leave_provider();
        quarantine_release_ready();
    }
}

static void age(struct entry *entry)
{
    uint8_t use = load_relaxed(entry->ref.use);

    if (entry_state(entry) != ENTRY_IDLE || entry->policy.exempt)
        return;
    if (!table.config.expires_all && entry_is_spared(entry))
        return;
    if ((use & USE_TICKS) > 1)
        atomic_compare_exchange_strong(&entry->ref.use, &use, (uint8_t)(use - 1)); /* A hit just now wins. */
    else if (refcount_sum(entry))
        entry_try_evict(entry, CAUSE_EXPIRED);
    else
        entry_invalidate(entry, CAUSE_EXPIRED);
}

static void tick(uint64_t now_ns)
{
    FOR_EACH_ENTRY (entry) {
        age(entry);
        if (index_of(entry) % ENTRIES_PER_LOCKING == 0) {
            table_unlock();
            table_lock();
        }
    }
    if (lists.idle_ring)
        alarm_repeat(ALARM_IDLE, now_ns);
    else
        alarm_stop(ALARM_IDLE);
}

/* A thread that abandons a half-taken reference wakes nobody, so the reaper counts again later. */
static void recount(uint64_t now_ns)
{
    alarm_clear_recount();
    next_recount_ns = now_ns + RECOUNT_INTERVAL_NS;
    FOR_EACH_ENTRY (entry) {
        if (entry_state(entry) == ENTRY_INVALID_HELD)
            entry_requeue(entry);
        else if (entry_state(entry) == ENTRY_BUSY)
            entry_try_evict(entry, CAUSE_FLUSHED);
    }
}

static uint64_t recount_due_ns(void)
{
    return alarm_recount_requested() ? next_recount_ns : NEVER;
}

/* A miss on another thread may have taken an entry off the queue, and may still be closing it. */
static void answer(uint32_t tickets)
{
    if (tickets == load_relaxed(tickets_answered))
        return;
    FOR_EACH_ENTRY (entry) {
        if (!lists.closing)
            break;
        while (entry_state(entry) == ENTRY_CLOSING)
            close_await_any();
    }
    quarantine_release_ready();
    tickets_answered = tickets;
    futex_wake(&tickets_answered, INT32_MAX);
}

static void reap(void)
{
    is_reaper = true;
    while (!reaper_service.stopping) {
        const uint32_t tickets = tickets_drawn;
        const uint64_t now_ns = clock_ns();

        turned_away = false;
        const uint64_t chores_due_ns = run_chores(now_ns);

        table_lock();
        if (now_ns >= alarm_due_ns(ALARM_HOLDS))
            holds_review(now_ns);
        if (now_ns >= alarm_due_ns(ALARM_IDLE))
            tick(now_ns);
        if (now_ns >= recount_due_ns())
            recount(now_ns);
        work_through_close_queue();
        if (!turned_away)
            answer(tickets);
        const uint64_t table_due_ns =
            min_u64(min_u64(alarm_due_ns(ALARM_IDLE), alarm_due_ns(ALARM_HOLDS)), recount_due_ns());
        table_unlock();
        service_sleep(&reaper_service, min_u64(table_due_ns, chores_due_ns));
    }
    tickets_answered = tickets_drawn;
    futex_wake(&tickets_answered, INT32_MAX);
}

bool cache_start_reaper(void)
{
    static const struct service_spec spec = {.name = "fimrc-reaper", .run = reap, .allocates = true};

    return retired || service_start(&reaper_service, &spec);
}

void cache_replace_lowered_reaper(void)
{
    if (service_is_below_caller(&reaper_service) && !retired && !forks && service_stop(&reaper_service))
        cache_start_reaper();
}

bool cache_reaper_is_retired(void)
{
    return retired;
}

bool cache_is_reaper(void)
{
    return is_reaper;
}

void cache_wake_reaper(void)
{
    alarm_wake();
}

static bool reaper_can_answer(void)
{
    return reaper_service.running && !reaper_service.stopping && !retired && !is_reaper && !cache_reentered();
}

/* A thread that can do without the round does not wait for a fork, or soon after a wait that failed. */
static bool is_worth_waiting(enum need need)
{
    if (!reaper_can_answer())
        return false;
    if (need == NEED_URGENT)
        return !forks || SETTLED(uint32_t, lists.close_queue);
    return !forks && clock_ns() >= no_waits_until_ns;
}

/* Patience is counted in sleeps and not by the clock, which runs on while a job is suspended. */
static bool await_round(enum need need)
{
    if (!reaper_can_answer())
        return false;

    const uint32_t ticket = ++tickets_drawn;
    alarm_wake();

    uint64_t sleep_end_ns = clock_ns() + SLEEP_NS;
    for (int32_t patience = ROUND_PATIENCE; patience > 0;) {
        const uint32_t answered = tickets_answered, closes = close_count();

        if ((int32_t)(answered - ticket) >= 0)
            return true;
        if (!is_worth_waiting(need))
            return false;
        futex_wait(&tickets_answered, answered, sleep_end_ns);
        if (clock_ns() >= sleep_end_ns) {
            patience -= close_count() == closes ? FRUITLESS_SLEEP : 1;
            sleep_end_ns = clock_ns() + SLEEP_NS;
        }
    }
    no_waits_until_ns = clock_ns() + WAITS_SUSPENDED_NS;
    return false;
}

bool cache_await_reaper(void)
{
    return await_round(NEED_ORDINARY);
}

bool cache_await_reaper_urgently(void)
{
    return await_round(NEED_URGENT) || reaper_can_answer();
}

static void pause_reaper(void)
{
    const uint64_t deadline = clock_ns() + PAUSE_PATIENCE_NS;

    pauses++;
    while (in_provider && !cache_reentered() && clock_ns() < deadline)
        futex_wait(&in_provider, true, deadline);
}

static void resume_reaper(void)
{
    if (--pauses == 0 && turned_away)
        alarm_wake();
}

void cache_pause_reaper_for_fork(void)
{
    forks++;
    pause_reaper();
}

void cache_resume_reaper_after_fork(void)
{
    forks--;
    resume_reaper();
}

void cache_retire_reaper(void)
{
    retired = true;
    pause_reaper();
}

void cache_between_provider_calls(void (*action)(void))
{
    pause_reaper();
    close_await_begun(PAUSE_PATIENCE_NS);
    action();
    resume_reaper();
}

#include "cache/core/holds.h"

#include "cache/core/alarm.h"
#include "cache/core/entry.h"
#include "cache/core/refcount.h"
#include "cache/core/remote.h"
#include "cache/core/table.h"

/* The request came up to one period before we saw it, and we do not look again for another. */
enum { MARGIN_PERIODS = 2 };

static void review(struct entry *entry, uint64_t periods)
{
    if (load_relaxed(entry->ref.use) & USE_REQUESTED) {
        entry->ref.use &= (uint8_t)~USE_REQUESTED;
        entry->remote.quiet_periods = 0;
        entry->policy.known_unheld = false;
        return;
    }
    /* Nobody can come to hold an unheld entry without setting that bit. */
    if (entry->policy.known_unheld || entry_is_spared(entry))
        return;

    entry->remote.quiet_periods = (uint16_t)min_u64(entry->remote.quiet_periods + periods, UINT16_MAX);
    if (entry->remote.quiet_periods + MARGIN_PERIODS < entry->remote.long_hold_periods)
        return;
    if (refcount_sum(entry))
        entry_revoke(entry, CAUSE_LONG_HOLD);
    else
        entry->policy.known_unheld = true;
}

void holds_review(uint64_t now_ns)
{
    /* A reaper that has been kept waiting counts the periods that it has missed. */
    const uint64_t period_ns = alarm_period_ns(ALARM_HOLDS);
    const uint64_t late_ns = now_ns - alarm_due_ns(ALARM_HOLDS);

    FOR_EACH_REMOTE (entry)
        review(entry, 1 + late_ns / period_ns);
    if (remote_next(NULL))
        alarm_repeat(ALARM_HOLDS, now_ns - late_ns % period_ns);
    else
        alarm_stop(ALARM_HOLDS);
}

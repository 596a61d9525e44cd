#include "cache/core/holds.h"

#include "base/clock.h"
#include "cache/core/alarm.h"
#include "cache/core/entry.h"
#include "cache/core/refcount.h"
#include "cache/core/remote.h"

static void review(struct entry *entry, uint32_t now_ms, uint32_t margin_ms)
{
    if (load_relaxed(entry->ref.use) & USE_REQUESTED) {
        entry->ref.use &= (uint8_t)~USE_REQUESTED;
        entry->remote.requested_ms = now_ms;
        entry->policy.known_unheld = false;
        return;
    }
    /* Nobody can come to hold the entry without setting that bit. */
    if (entry->policy.known_unheld)
        return;

    const int64_t quiet_ms = (int32_t)(now_ms - entry->remote.requested_ms);
    if (quiet_ms + margin_ms < entry->remote.long_hold_ms)
        return;
    if (refcount_sum(entry))
        entry_invalidate(entry, CAUSE_LONG_HOLD);
    else
        entry->policy.known_unheld = true;
}

void holds_review(uint64_t now_ns)
{
    /* The request came up to one period before we saw it, and we do not look again for another. */
    const uint32_t margin_ms = (uint32_t)min_u64(2 * alarm_period_ns(ALARM_HOLDS) / MILLISECOND, INT32_MAX);

    FOR_EACH_REMOTE (entry)
        review(entry, (uint32_t)(now_ns / MILLISECOND), margin_ms);
    if (remote_next(NULL))
        alarm_repeat(ALARM_HOLDS, now_ns);
    else
        alarm_stop(ALARM_HOLDS);
}

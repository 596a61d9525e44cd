#include "cache/blocks.h"

#include "cache/core/alarm.h"
#include "cache/core/entry.h"
#include "cache/core/fine_filter.h"
#include "cache/core/lock.h"
#include "cache/core/mutex.h"
#include "cache/core/quarantine.h"
#include "cache/core/refcount.h"
#include "cache/core/table.h"
#include "cache/core/tree.h"
#include "cache/invalidate.h"
#include "cache/reaper.h"
#include "cache/subscriptions.h"

enum { SEARCHES_PER_LESSON = 17 }; /* A prime, so that a loop's blocks all get their turn. */

__thread struct quiet_range last_quiet_range;

static bool has_only_dormant_entries(struct range block)
{
    struct walk walk;

    FOR_OVERLAPPING (entry, &walk, block)
        if (!entry_is_dormant(entry))
            return false;
    return tree_walk_valid(&walk);
}

bool cache_find_quiet_range(struct range block)
{
    if (!cache_is_running() || (range_size(block) <= SHORT_RANGE && cache_surely_clear(block)))
        return true;

    const uint64_t insertions = tree_insertions;
    const struct range gap = tree_gap_around(block);
    if (range_covers(gap, block))
        last_quiet_range = (struct quiet_range){gap, insertions};
    else if (has_only_dormant_entries(block))
        last_quiet_range = (struct quiet_range){block, insertions};
    else
        return false;
    return true;
}

static bool ignores_free(const struct entry *entry, struct range block)
{
    if (entry_outlives_free(entry))
        return true;
    switch (entry_state(entry)) {
    case ENTRY_IDLE:
        return entry->policy.subscription && subscription_ignores_free(entry, block);
    case ENTRY_INVALID:
        return !entry->policy.remote_write;
    case ENTRY_INVALID_HELD:
        return true; /* See quarantine_waits_for(). */
    default:
        return false;
    }
}

/* To learn costs a few searches, and the words may be lost again before they are used. */
static void note_needless_search(struct range block)
{
    static __thread uint32_t searches;

    if (range_size(block) > SHORT_RANGE || ++searches % SEARCHES_PER_LESSON != 0 ||
        !table_mutex_try_acquire())
        return;
    fine_filter_learn(block);
    table_mutex_release();
}

static NOINLINE bool entries_ignore_free(struct range block)
{
    struct walk walk;
    const struct entry *entry = tree_overlapping(&walk, block);

    if (!entry)
        note_needless_search(block);
    for (; entry; entry = tree_next(&walk))
        if (!ignores_free(entry, block))
            return false;
    return tree_walk_valid(&walk);
}

bool cache_ignores_free(struct range block)
{
    if (!cache_is_running())
        return true;
    if (range_size(block) <= SHORT_RANGE && fine_filter_is_clear(block))
        return true;
    return entries_ignore_free(block);
}

bool cache_minds_release(struct range block)
{
    return !cache_is_quiet(block) && !(table.config.outlives_free && cache_ignores_free(block));
}

static void survey_valid_entry(struct survey *survey, struct entry *entry, struct range block)
{
    const struct partition *partition = entry_partition(entry);
    const bool lets_peers_in = entry_rights(entry) & load_relaxed(partition->private_rights);
    const struct range range = entry_range(entry);
    const uint64_t shared_bytes = range_size(range_intersection(range, block));

    survey->used |= atomic_fetch_and(&entry->ref.use, (uint8_t)~USE_REFERENCED) & USE_REFERENCED;
    survey->inside |= shared_bytes >= range_size(range) / 2;
    survey->widest = max_u64(survey->widest, shared_bytes);
    survey->held |= refcount_sum(entry) != 0;
    survey->exposed |= lets_peers_in && !partition->hides_keys;
    survey->layer_key |= lets_peers_in && partition->hides_keys;
    survey->under_cover |= !lets_peers_in && (entry_rights(entry) & RIGHTS_REMOTE);
    survey->ends_at_free |= !partition->outlives;
    survey->newest_ns = max_u64(survey->newest_ns, entry->policy.registered_ns);
}

/* With no reaper a block would wait for long, where the provider's cache would not have kept it at all. */
static bool will_be_closed_soon(const struct entry *entry)
{
    return quarantine_waits_for(entry) &&
           !(cache_reaper_is_retired() && entry_partition(entry)->pinned_anyway);
}

struct survey cache_survey(struct range block)
{
    struct survey survey = {0};
    struct walk walk;

    if (table_mutex_interrupted())
        return (struct survey){.held = true, .revoking = true};
    table_lock();
    FOR_OVERLAPPING (entry, &walk, block) {
        if (entry_is_valid(entry)) {
            survey_valid_entry(&survey, entry, block);
        } else {
            survey.held |= entry_state(entry) == ENTRY_PENDING || refcount_sum(entry) != 0;
            survey.revoking |=
                entry->policy.remote_write && entry->policy.outlived_close && will_be_closed_soon(entry);
        }
    }
    table_unlock();
    return survey;
}

bool cache_drop_unreferenced(struct range block)
{
    bool in_use = false;
    struct walk walk;

    table_lock();
    FOR_OVERLAPPING (entry, &walk, block) {
        if (entry_state(entry) == ENTRY_IDLE && !(load_relaxed(entry->ref.use) & USE_REFERENCED))
            entry_try_evict(entry, CAUSE_FREED);
        in_use |= entry_is_valid(entry);
    }
    table_unlock();
    return in_use;
}

void cache_quarantine(struct range block)
{
    if (table_mutex_interrupted())
        return;
    table_lock();
    quarantine_add(block);
    table_unlock();
    alarm_wake();
}

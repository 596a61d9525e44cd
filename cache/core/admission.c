#include "cache/core/admission.h"

#include "base/clock.h"
#include "base/reserve.h"
#include "cache/core/mutex.h"
#include "cache/core/table.h"

enum { HISTORY_BITS = 16, FINGERPRINT_MASK = (1 << 18) - 1, CAUSE_MASK = 0xf, MISSES_MASK = 0x1ff };
enum { WASTE_TO_BACK_OFF = 64, WASTE_DECAY_PER_SECOND = 8, RAREST_TRIAL = 128 };
enum { NEW_KEYS_TO_DISTRUST = 2 };

/* What is remembered of an address. A collision costs only a wrong guess. */
struct history {
    uint32_t fingerprint : 18;
    uint32_t cause : 4;     /* Why the last entry here was invalidated. */
    uint32_t refetched : 1; /* The statistics have counted its return after an eviction. */
    uint32_t misses : 9;    /* Since an entry here was last reused. */
};

static INHERITED struct history *histories;

/*
 * The number of entries that have lately been invalidated unused. It halves whenever one that was reused is
 * invalidated, and falls by WASTE_DECAY_PER_SECOND for each second in which it does not rise.
 */
static INHERITED uint32_t waste;
static INHERITED uint64_t last_waste_ns;

/* For each partition, how many misses have brought a new key for a range that had an entry. */
static INHERITED uint8_t new_keys[MAX_PARTITIONS];

bool admission_start(void)
{
    histories = reserve_memory(sizeof *histories << HISTORY_BITS);
    reserve_populate(histories, sizeof *histories << HISTORY_BITS);
    return histories != NULL;
}

static struct history *history_of(uint32_t partition_id, uintptr_t start)
{
    const uint64_t hash = hash_u64(hash_u64(start + partition_id) >> 20);
    const uint32_t fingerprint = (uint32_t)(hash >> 30 | 1) & FINGERPRINT_MASK;
    struct history *history = &histories[hash >> (64 - HISTORY_BITS)];

    ASSERT_TABLE_LOCKED();
    if (history->fingerprint != fingerprint)
        *history = (struct history){.fingerprint = fingerprint & FINGERPRINT_MASK};
    return history;
}

static struct history *request_history(const struct request *request)
{
    return history_of(request->partition->id, request->range.start);
}

/* Returns the new count. The stored one then cycles, so a power of two comes every RAREST_TRIAL misses. */
static uint32_t count_miss(struct history *history)
{
    const uint32_t misses = history->misses + 1U;

    if (misses == 2 * RAREST_TRIAL)
        history->misses = RAREST_TRIAL;
    else
        history->misses = misses & MISSES_MASK;
    return misses;
}

static bool backing_off(void)
{
    if (waste < WASTE_TO_BACK_OFF)
        return false;

    const uint64_t quiet_seconds = (clock_ns() - last_waste_ns) / SECOND;
    waste -= (uint32_t)min_u64(waste, quiet_seconds * WASTE_DECAY_PER_SECOND);
    return waste >= WASTE_TO_BACK_OFF;
}

void admission_open_partition(uint32_t partition_id)
{
    new_keys[partition_id] = 0;
}

bool admission_note_other_key(const struct request *request)
{
    uint8_t *count = &new_keys[request->partition->id];

    return *count < NEW_KEYS_TO_DISTRUST && ++*count == NEW_KEYS_TO_DISTRUST;
}

static bool key_is_trusted(const struct request *request)
{
    if (new_keys[request->partition->id] < NEW_KEYS_TO_DISTRUST)
        return true;
    return count_miss(history_of(request->partition->id, request->range.start ^ hash_u64(~request->key))) > 1;
}

void admission_judge(const struct request *request, struct miss *miss)
{
    struct history *history = request_history(request);
    const uint32_t misses = count_miss(history);
    const bool power_of_two = (misses & (misses - 1)) == 0;

    miss->past = history->cause;
    miss->repeated = misses > 1 || history->cause != CAUSE_NONE;
    /* A back-off still tries an address at its 2nd, 4th, 8th... miss, which finds reuse again cheaply. */
    miss->admitted = !backing_off() || (miss->repeated && power_of_two);
    if (history->cause == CAUSE_EVICTED && !history->refetched) {
        history->refetched = true;
        table_stats.refetched_regions++;
        table_stats.refetched_bytes += range_size(request->range);
    }
    miss->new_key = !key_is_trusted(request);
}

bool admission_seen_before(const struct request *request)
{
    return count_miss(request_history(request)) > 1;
}

bool admission_was_evicted(const struct request *request)
{
    return request_history(request)->cause == CAUSE_EVICTED;
}

void admission_note_invalidated(const struct entry *entry, enum cause cause)
{
    if (cause == CAUSE_ABSORBED)
        return;

    struct history *history = history_of(entry_partition_id(entry), load_relaxed(entry->start));
    history->cause = cause & CAUSE_MASK;
    if (entry_was_reused(entry)) {
        history->misses = 0;
        waste /= 2;
    } else if (cause != CAUSE_FLUSHED && cause != CAUSE_CLOSED) {
        waste = (uint32_t)min_u64(waste + 1, WASTE_TO_BACK_OFF);
        last_waste_ns = clock_ns();
    }
}

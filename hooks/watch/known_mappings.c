#include "hooks/watch/known_mappings.h"

#include "base/lock.h"
#include "hooks/watch/new_mappings.h"

#include <string.h>

enum { MAX_RECORDS = 16384, MOST_EMPTY_TO_PASS = 64 };

/* A mapping starts on a page, so the low bits of its start are free to hold these. */
enum { TAG_KIND = 0xf, TAG_WATCHED = 0x10, TAG_SETTLED = 0x20, TAG_MASK = 0xff };

/* The hooks cannot wait for the lock, so all that they do to a record is to clear bits of its start. */
struct record {
    _Atomic uintptr_t tagged_start; /* It is 0 in an empty record. */
    _Atomic uintptr_t end;
};

DEFINE_LOCK(known_mappings_lock);
static INHERITED struct record records[MAX_RECORDS];
static PER_PROCESS _Atomic uint32_t records_used;

/*
 * The records' numbers. The first `listed` are in the order of their ends, and no record starts below the end
 * of the one before. The rest are free. The version is odd while the order is being changed.
 */
static INHERITED uint16_t order[MAX_RECORDS];
static PER_PROCESS _Atomic uint32_t listed;
static PER_PROCESS _Atomic uint32_t order_version;
static PER_PROCESS uint32_t next_victim;

static PER_PROCESS atomic_bool querying;
static PER_PROCESS _Atomic uint64_t changes_while_querying;
static PER_PROCESS uint64_t changes_before_query;

/* The caller reads `tagged_start` once, since the record may be emptied at any time. */
static struct range record_range(const struct record *record, uintptr_t tagged_start)
{
    return (struct range){tagged_start & ~(uintptr_t)TAG_MASK, record->end};
}

static struct record *record_at(uint32_t position)
{
    return &records[order[position]];
}

static uint32_t first_ending_above(uintptr_t address)
{
    uint32_t low = 0, high = listed;

    while (low < high) {
        const uint32_t middle = (low + high) / 2;

        if (record_at(middle)->end > address)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

static void clear_if_overlapping(struct record *record, struct range range, uintptr_t bits)
{
    const uintptr_t tagged_start = record->tagged_start;

    if (tagged_start && range_overlaps(range, record_range(record, tagged_start)))
        record->tagged_start &= ~bits;
}

static void begin_reordering(void)
{
    ASSERT_LOCKED(&known_mappings_lock);
    order_version++;
    atomic_thread_fence(memory_order_release);
}

static void end_reordering(void)
{
    order_version++;
}

static void try_to_unlist_empty_records(void)
{
    uint32_t kept = 0;

    if (!lock_try_acquire(&known_mappings_lock))
        return;
    begin_reordering();
    for (uint32_t position = 0, count = listed; position < count; position++) {
        const uint16_t number = order[position];

        if (records[number].tagged_start) {
            order[position] = order[kept];
            order[kept++] = number;
        }
    }
    listed = kept;
    end_reordering();
    lock_release(&known_mappings_lock);
}

/* Returns false if the order was being changed, so that a record may have been missed. */
static bool clear_bits_by_order(struct range range, uintptr_t bits)
{
    const uint32_t version = order_version;
    uint32_t empty = 0;

    for (uint32_t position = first_ending_above(range.start); position < listed; position++) {
        struct record *record = record_at(position);

        empty += !record->tagged_start;
        clear_if_overlapping(record, range, bits);
        if (record->end >= range.end)
            break;
    }
    atomic_thread_fence(memory_order_acquire);
    if (version % 2 != 0 || order_version != version)
        return false;
    if (empty > MOST_EMPTY_TO_PASS)
        try_to_unlist_empty_records();
    return true;
}

static void clear_bits(struct range range, uintptr_t bits)
{
    /* This pairs with known_mappings_add(). Either that sees the count rise, or we see its record. */
    if (querying)
        changes_while_querying++;
    if (clear_bits_by_order(range, bits))
        return;
    for (uint32_t i = 0; i < records_used; i++)
        clear_if_overlapping(&records[i], range, bits);
}

void known_mappings_forget(struct range range)
{
    new_mappings_forget(range);
    clear_bits(range, UINTPTR_MAX);
}

void known_mappings_unsettle(struct range range)
{
    clear_bits(range, TAG_SETTLED);
}

void known_mappings_acquire(void)
{
    lock_acquire(&known_mappings_lock);
}

bool known_mappings_try_acquire(void)
{
    return lock_try_acquire(&known_mappings_lock);
}

void known_mappings_release(void)
{
    ASSERT(!querying);
    lock_release(&known_mappings_lock);
}

bool known_mappings_locked(void)
{
    return lock_is_ours(&known_mappings_lock);
}

bool known_mappings_find(uintptr_t address, struct mapping *mapping, bool *settled)
{
    ASSERT_LOCKED(&known_mappings_lock);

    const uint32_t position = first_ending_above(address);
    if (position == listed)
        return false;

    const uintptr_t tagged_start = record_at(position)->tagged_start;
    const struct range range = record_range(record_at(position), tagged_start);
    if (!tagged_start || !range_contains(range, address))
        return false;
    *mapping = (struct mapping){range, tagged_start & TAG_KIND, tagged_start & TAG_WATCHED};
    *settled = tagged_start & TAG_SETTLED;
    return true;
}

void known_mappings_begin_query(void)
{
    ASSERT_LOCKED(&known_mappings_lock);
    ASSERT(!querying);
    querying = true;
    changes_before_query = changes_while_querying;
}

static void unlist(uint32_t position)
{
    const uint16_t number = order[position];

    records[number].tagged_start = 0;
    listed--;
    memmove(&order[position], &order[position + 1], (listed - position) * sizeof *order);
    order[listed] = number;
}

/* Returns an empty record at that position. */
static struct record *list_new(uint32_t position)
{
    if (listed == records_used)
        order[listed] = (uint16_t)records_used++;

    const uint16_t number = order[listed];
    memmove(&order[position + 1], &order[position], (listed - position) * sizeof *order);
    order[position] = number;
    listed++;
    records[number].tagged_start = 0; /* A child has its parent's records. */
    return &records[number];
}

/* Unlists the records that overlap the range or are empty, and returns the position for its own. */
static uint32_t make_room(struct range range)
{
    if (listed == MAX_RECORDS)
        unlist(next_victim++ % MAX_RECORDS);

    const uint32_t position = first_ending_above(range.start);
    while (position < listed && (record_at(position)->tagged_start & ~(uintptr_t)TAG_MASK) < range.end)
        unlist(position);
    return position;
}

void known_mappings_add(const struct mapping *mapping, bool settled)
{
    uintptr_t tagged_start = mapping->range.start | mapping->kind;

    ASSERT_LOCKED(&known_mappings_lock);
    ASSERT(querying && !(mapping->range.start & TAG_MASK));
    if (mapping->watched)
        tagged_start |= TAG_WATCHED;
    if (settled)
        tagged_start |= TAG_SETTLED;

    begin_reordering();

    struct record *record = list_new(make_room(mapping->range));
    record->end = mapping->range.end;
    record->tagged_start = tagged_start;
    end_reordering();
    if (changes_while_querying != changes_before_query)
        record->tagged_start = 0;
}

void known_mappings_end_query(void)
{
    ASSERT_LOCKED(&known_mappings_lock);
    querying = false;
}

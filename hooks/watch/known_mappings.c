#include "hooks/watch/known_mappings.h"

#include "base/lock.h"
#include "hooks/watch/new_mappings.h"

enum { MAX_RECORDS = 64 };

/* A mapping starts on a page, so the low bits of its start are free to hold these. */
enum { TAG_KIND = 0xf, TAG_WATCHED = 0x10, TAG_SETTLED = 0x20, TAG_MASK = 0xff };

/* The hooks cannot wait for the lock, so all that they ever do to a record is to clear bits of its start. */
struct record {
    _Atomic uintptr_t tagged_start; /* It is 0 in an empty record. */
    _Atomic uintptr_t end;
};

DEFINE_LOCK(known_mappings_lock);
static PER_PROCESS struct record records[MAX_RECORDS];
static PER_PROCESS _Atomic uint32_t records_used;
static PER_PROCESS uint32_t next_victim;

static PER_PROCESS atomic_bool querying;
static PER_PROCESS _Atomic uint64_t changes_while_querying;
static PER_PROCESS uint64_t changes_before_query;

/* The caller reads `tagged_start` once, since the record may be emptied at any time. */
static struct range record_range(const struct record *record, uintptr_t tagged_start)
{
    return (struct range){tagged_start & ~(uintptr_t)TAG_MASK, record->end};
}

static void clear_bits(struct range range, uintptr_t bits)
{
    /* This pairs with known_mappings_add(). Either that sees the count rise, or we see its record. */
    if (querying)
        changes_while_querying++;
    for (uint32_t i = 0; i < records_used; i++) {
        const uintptr_t tagged_start = records[i].tagged_start;

        if (tagged_start && range_overlaps(range, record_range(&records[i], tagged_start)))
            records[i].tagged_start &= ~bits;
    }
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
    for (uint32_t i = 0; i < load_relaxed(records_used); i++) {
        const uintptr_t tagged_start = records[i].tagged_start;
        const struct range range = record_range(&records[i], tagged_start);

        if (tagged_start && range_contains(range, address)) {
            *mapping = (struct mapping){range, tagged_start & TAG_KIND, tagged_start & TAG_WATCHED};
            *settled = tagged_start & TAG_SETTLED;
            return true;
        }
    }
    return false;
}

void known_mappings_begin_query(void)
{
    ASSERT_LOCKED(&known_mappings_lock);
    ASSERT(!querying);
    querying = true;
    changes_before_query = changes_while_querying;
}

/* Empties the records that overlap the range, and returns one that may be overwritten. */
static struct record *make_room(struct range range)
{
    struct record *empty = NULL;

    for (uint32_t i = 0; i < load_relaxed(records_used); i++) {
        const uintptr_t tagged_start = load_relaxed(records[i].tagged_start);

        if (!tagged_start || range_overlaps(range, record_range(&records[i], tagged_start))) {
            records[i].tagged_start = 0;
            empty = &records[i];
        }
    }
    if (empty)
        return empty;
    if (load_relaxed(records_used) < MAX_RECORDS)
        return &records[records_used++];
    return &records[next_victim++ % MAX_RECORDS];
}

/*
 * A heap that grows while it is watched comes to be many mappings, each just above the last. Returns the
 * record that this one continues, or NULL. Joined records are forgotten together, so none are until room is
 * short.
 */
static struct record *find_continued(uintptr_t tagged_start)
{
    const uintptr_t tags = KIND_PRIVATE | TAG_WATCHED | TAG_SETTLED;

    if (load_relaxed(records_used) < MAX_RECORDS)
        return NULL;
    for (struct record *record = records; record < records + MAX_RECORDS; record++)
        if ((load_relaxed(record->end) | tags) == tagged_start && (record->tagged_start & TAG_MASK) == tags)
            return record;
    return NULL;
}

static void overwrite(struct record *record, uintptr_t tagged_start, uintptr_t end)
{
    record->tagged_start = 0;
    store_relaxed(record->end, end);
    record->tagged_start = tagged_start;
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

    struct record *record = make_room(mapping->range);
    struct record *continued = find_continued(tagged_start);
    if (continued) {
        /* Its start is left alone, since a hook may be clearing that. */
        record = continued;
        record->end = mapping->range.end;
    } else {
        overwrite(record, tagged_start, mapping->range.end);
    }
    if (changes_while_querying != changes_before_query)
        record->tagged_start = 0;
}

void known_mappings_end_query(void)
{
    ASSERT_LOCKED(&known_mappings_lock);
    querying = false;
}

#include "cache/core/keys.h"

#include "base/reserve.h"
#include "cache/core/mutex.h"
#include "cache/core/table.h"

#include <string.h>

enum { FEWEST_BUCKETS = 1 << 10, MOST_PER_BUCKET = 2 };

static INHERITED uint32_t *buckets;
static INHERITED uint32_t bucket_count = FEWEST_BUCKETS;
static PER_PROCESS uint32_t key_count;

bool keys_start(void)
{
    buckets = reserve_memory((table.config.capacity + FEWEST_BUCKETS) * sizeof *buckets);
    return buckets != NULL;
}

void keys_clear(void)
{
    memset(buckets, 0, bucket_count * sizeof *buckets);
}

static uint32_t *bucket_of(const void *domain, uint64_t key)
{
    const uint64_t hash = hash_u64(key + hash_u64((uintptr_t)domain));

    return &buckets[(hash >> 32) & (bucket_count - 1)];
}

static uint32_t *entry_bucket(const struct entry *entry)
{
    return bucket_of(entry_partition(entry)->domain, entry_key(entry));
}

static void link_into_bucket(struct entry *entry)
{
    uint32_t *bucket = entry_bucket(entry);

    entry->links.next_keyed = *bucket;
    *bucket = index_of(entry);
}

static void double_buckets(void)
{
    bucket_count *= 2;
    for (uint32_t old = 0; old < bucket_count / 2; old++) {
        uint32_t index = buckets[old];

        buckets[old] = 0;
        while (index) {
            struct entry *entry = entry_at(index);

            index = entry->links.next_keyed;
            link_into_bucket(entry);
        }
    }
}

void keys_add(struct entry *entry)
{
    ASSERT_TABLE_LOCKED();
    if (!entry_partition(entry)->keyed)
        return;
    if (++key_count > MOST_PER_BUCKET * bucket_count)
        double_buckets();
    link_into_bucket(entry);
}

void keys_remove(const struct entry *entry)
{
    ASSERT_TABLE_LOCKED();
    if (!entry_partition(entry)->keyed)
        return;

    uint32_t *link = entry_bucket(entry);
    while (*link != index_of(entry)) {
        ASSERT(*link);
        link = &entry_at(*link)->links.next_keyed;
    }
    *link = entry->links.next_keyed;
    key_count--;
}

struct entry *keys_next(const void *domain, uint64_t key, const struct entry *after)
{
    uint32_t index = after ? after->links.next_keyed : *bucket_of(domain, key);

    ASSERT_TABLE_LOCKED();
    for (; index; index = entry_at(index)->links.next_keyed) {
        struct entry *entry = entry_at(index);

        if (entry_key(entry) == key && entry_partition(entry)->domain == domain)
            return entry;
    }
    return NULL;
}

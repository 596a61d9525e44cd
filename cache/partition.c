#include "cache/partition.h"

#include "cache/core/admission.h"
#include "cache/core/entry.h"
#include "cache/core/lock.h"
#include "cache/core/refcount.h"
#include "cache/core/table.h"

bool cache_partition_open(struct partition *partition)
{
    uint32_t id = 0;

    table_lock();
    while (id < MAX_PARTITIONS && table.partitions[id])
        id++;
    if (id < MAX_PARTITIONS) {
        partition->id = id;
        table.partitions[id] = partition;
        table.domains[id] = partition->domain;
        admission_open_partition(id);
        atomic_raise_to(&table.partition_ids_used, id + 1);
    }
    table_unlock();
    return id < MAX_PARTITIONS;
}

bool cache_partition_close(const struct partition *partition)
{
    table_lock();
    const bool empty = lists.spans[partition->id].count == 0;
    if (empty) {
        contexts_clear_hits(partition->id);
        table.partitions[partition->id] = NULL;
    }
    table_unlock();
    return empty;
}

uint64_t cache_partition_hits(const struct partition *partition, uint32_t hit_class)
{
    return contexts_sum_hits(hit_counter(partition->id, hit_class));
}

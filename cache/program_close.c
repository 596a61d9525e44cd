#include "cache/program_close.h"

#include "cache/core/close.h"
#include "cache/core/entry.h"
#include "cache/core/lock.h"
#include "cache/core/table.h"
#include "cache/hit.h"

const void *cache_begin_program_close(const void *domain)
{
    const void *outer_domain = closable_domain;

    closable_domain = domain;
    return outer_domain;
}

void cache_end_program_close(const void *outer_domain)
{
    if (unlikely(load_relaxed(lists.program_queued)) && close_next_for_program()) {
        table_lock();
        close_all_queued();
        table_unlock();
    }
    closable_domain = outer_domain;
}

int cache_put_in_program_close(struct entry *entry)
{
    const void *outer_domain = cache_begin_program_close(table.domains[entry_partition_id(entry)]);
    const int result = cache_put_inline(entry);

    cache_end_program_close(outer_domain);
    return result;
}

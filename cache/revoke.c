#include "cache/revoke.h"

#include "cache/core/entry.h"
#include "cache/core/lock.h"
#include "cache/core/remote.h"
#include "cache/core/table.h"
#include "cache/flush.h"

void cache_revoke(const void *domain, enum cause cause)
{
    table_lock();
    FOR_EACH_REMOTE (entry)
        if (!domain || entry_partition(entry)->domain == domain)
            entry_revoke(entry, cause);
    table_unlock();
    /* This includes the entries that were invalid already, whose keys still work too. */
    cache_close_invalid();
}

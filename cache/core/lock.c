#include "cache/core/lock.h"

#include "cache/core/deferred.h"
#include "cache/core/mutex.h"
#include "cache/core/rebuild.h"
#include "cache/core/validate.h"

void table_lock(void)
{
    table_rebuild_if_forked();
    table_mutex_acquire();
    deferred_apply();
}

void table_unlock(void)
{
    if (DEBUG_BUILD)
        table_validate();
    table_mutex_release();
}

#include "cache/start.h"

#include "base/reserve.h"
#include "cache/core/admission.h"
#include "cache/core/close.h"
#include "cache/core/filter.h"
#include "cache/core/hints.h"
#include "cache/core/keys.h"
#include "cache/core/mutex.h"
#include "cache/core/quarantine.h"
#include "cache/core/rebuild.h"
#include "cache/core/refcount.h"
#include "cache/core/table.h"

static INHERITED atomic_bool started;

bool cache_start(const struct cache_config *config)
{
    ASSERT(!started && config->capacity <= MAX_ENTRIES);
    table.config = *config;
    tables.entries = reserve_huge_aligned(config->capacity * sizeof *tables.entries);
    if (!tables.entries || !hints_start() || !filter_start() || !keys_start() || !admission_start() ||
        !quarantine_start())
        return false;
    refcount_start();
    fork_enable_kernel_wipe();
    table_set_running();
    started = true;
    return true;
}

bool cache_is_started(void)
{
    return started;
}

void cache_reinit_after_fork(void)
{
    table_rebuild_if_forked();
}

bool cache_reentered(void)
{
    return table_mutex_interrupted() || close_in_this_thread();
}

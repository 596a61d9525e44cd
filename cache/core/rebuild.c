#include "cache/core/rebuild.h"

#include "base/syscall.h"
#include "cache/core/entry.h"
#include "cache/core/filter.h"
#include "cache/core/keys.h"
#include "cache/core/mutex.h"
#include "cache/core/refcount.h"
#include "cache/core/table.h"

void table_set_running(void)
{
    cache_status.serving += SERVING;
    cache_status.life = LIFE_READY;
}

/* No lock is held across a fork, so links may be half changed. Only each entry's own fields are trusted. */
static void rebuild(void)
{
    table_mutex_acquire();
    filter_clear();
    keys_clear();
    refcount_repair_after_fork();
    for (uint32_t index = table.last_used; index; index--)
        entry_inherit(entry_at(index));
    table_mutex_release();
}

void table_rebuild_if_forked(void)
{
    uint32_t expected = LIFE_NONE;

    if (likely(cache_is_running()))
        return;
    if (atomic_compare_exchange_strong(&cache_status.life, &expected, LIFE_STARTING)) {
        fork_finish_in_child();
        rebuild();
        table_set_running();
    }
    for (uint32_t attempt = 0; !cache_is_running(); attempt++)
        back_off(attempt);
}

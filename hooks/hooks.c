/* Start-up, fork and the state of the layers. */
#include "hooks/internal.h"

struct hooks_config hooks_config;
atomic_bool hooks_armed;

void hooks_init(void)
{
    static atomic_bool done;

    if (done)
        return;
    next_find();
    next_identify_allocator();
    operators_find();
    stacks_init();
    /* Buffers are often allocated before the fabric is opened. Other programs are spared the bookkeeping. */
    if (next_symbol("fi_fabric") && !hooks_armed)
        allocator_arm();
    done = true;
}

void hooks_arm(const struct hooks_config *config)
{
    hooks_config = *config;
    hooks_armed = true;
    allocator_arm();
}

void hooks_after_fork(void)
{
    watcher_forked();
    stacks_forked();
    maps_forked();
}

void hooks_forked(void)
{
    watcher_forked();
    maps_forked();
    park_forked();
    kinds_forked();
}

void hooks_deserted(void)
{
    hooks_unpark_all();
    watcher_stop();
}

struct hooks_status hooks_status(void)
{
    struct hooks_status status = {
        maps_status(), allocator_status(), mapping_calls_status(), watcher_status(), 0, 0};
    park_counts(&status.parked, &status.unparked);
    return status;
}

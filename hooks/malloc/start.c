#include "hooks/malloc/start.h"

#include "base/assert.h"
#include "base/fork.h"
#include "base/scheduling.h"
#include "base/service_stack.h"
#include "cache/start.h"
#include "hooks/malloc/park.h"
#include "hooks/malloc/policy_cache.h"
#include "hooks/malloc/policy_observe.h"
#include "hooks/malloc/tracking.h"
#include "hooks/watch/checkers.h"
#include "hooks/watch/main_heap.h"
#include "hooks/watch/maps.h"
#include "hooks/watch/next.h"
#include "hooks/watch/objects.h"
#include "hooks/watch/selftest.h"
#include "hooks/watch/stacks.h"
#include "hooks/watch/symbols.h"
#include "hooks/watch/unwatch.h"
#include "hooks/watch/watcher.h"

static INHERITED atomic_bool initialised;

void hooks_init(void)
{
    if (initialised)
        return;
    next_find();
    next_identify_allocator();
    service_stacks_init();
    stacks_init();
    objects_init();

    /* Buffers are often allocated before the fabric is opened. Other programs are spared the bookkeeping. */
    const bool has_libfabric = next_definition("fi_fabric") != NULL;
    if (has_libfabric && !hooks_armed)
        tracking_update();
    if (has_libfabric)
        scheduling_init();
    initialised = true;
}

void hooks_arm(const struct hooks_config *config)
{
    ASSERT(initialised && cache_is_started() && !hooks_armed);
    scheduling_init();
    hooks_config = *config;
    hooks_config.leave_gap = unwatch_after_discard;
    if (checker_sees_every_block())
        hooks_config.parking = PARK_NEVER;
    block_policy = config->observe ? &observe_policy : &cache_policy;
    hooks_armed = true;
    main_heap_start();
    tracking_update();
}

bool hooks_may_use_side_heap(void)
{
    static const char *const names[] = {"malloc", "calloc", "realloc", "free"};

    /* A wrapper would hide who has called, and might pass a block straight to glibc. */
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (symbols_defined_ahead(names[i]))
            return false;
    return tracking == TRACK_GLIBC_BLOCKS && !checker_sees_every_block();
}

void hooks_release_all(void)
{
    park_release_all();
    watcher_stop();
}

struct hooks_status hooks_status(void)
{
    const struct park_counts counts = park_counts();

    return (struct hooks_status){
        .mapping_kinds = maps_status(),
        .allocator = selftest_allocator_status(),
        .mapping_calls = selftest_mapping_calls_status(),
        .watcher = watcher_status(),
        .parked = counts.parked,
        .unparked = counts.unparked,
    };
}

#include "shim/core/memory.h"

#include "base/clock.h"
#include "shim/core/cuda.h"
#include "shim/core/host_memory.h"

static const struct memory_kind *const kinds[MEMORY_TYPE_COUNT] = {
    [MEMORY_TYPE_HOST] = &host_memory,
    [MEMORY_TYPE_CUDA] = &cuda_memory,
};

const struct memory_kind *memory_kind_of(enum memory_type type)
{
    return kinds[type];
}

void memory_close_stale(void)
{
    for (size_t type = 0; type < COUNT_OF(kinds); type++)
        if (kinds[type]->close_stale)
            kinds[type]->close_stale();
}

uint64_t memory_chores(uint64_t now_ns)
{
    uint64_t due_ns = NEVER;

    for (size_t type = 0; type < COUNT_OF(kinds); type++)
        if (kinds[type]->chores)
            due_ns = min_u64(due_ns, kinds[type]->chores(now_ns));
    return due_ns;
}

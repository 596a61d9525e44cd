#include "hooks/watch/new_mappings.h"

#include "base/fork.h"
#include "hooks/watch/config.h"
#include "hooks/watch/range_set.h"

static PER_PROCESS struct range_set mappings;

/* Until the hooks are armed, nothing would tell us that the mapping has changed. */
void new_mappings_add(struct range pages)
{
    if (hooks_armed)
        range_set_add(&mappings, pages);
}

void new_mappings_forget(struct range range)
{
    struct range forgotten;

    while (range_set_take(&mappings, range, &forgotten))
        continue;
}

bool new_mappings_find(uintptr_t address, struct range *pages)
{
    return range_set_find(&mappings, (struct range){address, address + 1}, pages);
}

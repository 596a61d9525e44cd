#include "hooks/mmap/traps.h"

#include "base/atomics.h"
#include "base/fork.h"

static INHERITED atomic_bool seen;

void traps_note(void)
{
    store_relaxed(seen, true);
}

bool traps_seen(void)
{
    return load_relaxed(seen);
}

#include "hooks/mmap/fork_pins.h"

#include "base/atomics.h"
#include "base/fork.h"
#include "base/host.h"

static INHERITED atomic_bool dontfork_seen;

void fork_pins_note_dontfork(void)
{
    store_relaxed(dontfork_seen, true);
}

bool pins_hidden_from_children(void)
{
    return load_relaxed(dontfork_seen);
}

bool fork_endangers_pins(void)
{
    /* Before Linux 5.12, a write after a fork could move the parent off a page that it had pinned. */
    return pins_hidden_from_children() || !host_kernel_at_least(5, 12);
}

#include "hooks/mmap/page_marks.h"

#include "base/atomics.h"
#include "base/fork.h"
#include "base/host.h"

static INHERITED atomic_bool seen[PAGE_MARK_COUNT];

void page_mark_note(enum page_mark mark)
{
    store_relaxed(seen[mark], true);
}

bool page_mark_seen(enum page_mark mark)
{
    return load_relaxed(seen[mark]);
}

bool fork_endangers_pins(void)
{
    /* Before Linux 5.12, a write after a fork could move the parent off a page that it had pinned. */
    return pins_hidden_from_children() || !host_kernel_at_least(5, 12);
}

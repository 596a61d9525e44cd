#include "shim/core/marks.h"

#include "base/lock.h"

#include <fimrc.h>

struct mark_list {
    _Atomic uint32_t count;
    struct range ranges[FIMRC_MAX_RANGES];
};

DEFINE_LOCK(marks_lock);
static INHERITED struct mark_list lists[MARK_EXCLUDED + 1];

bool marks_add(enum mark mark, struct range range)
{
    struct mark_list *list = &lists[mark];

    lock_acquire(&marks_lock);
    const bool room = list->count < FIMRC_MAX_RANGES;
    if (room) {
        list->ranges[list->count] = range;
        list->count++;
    }
    lock_release(&marks_lock);
    return room;
}

bool marks_remove(enum mark mark, struct range range)
{
    struct mark_list *list = &lists[mark];
    bool found = false;

    lock_acquire(&marks_lock);
    for (uint32_t i = 0; i < list->count && !found; i++) {
        found = list->ranges[i].start == range.start && list->ranges[i].end == range.end;
        if (found) {
            list->ranges[i] = list->ranges[list->count - 1];
            list->count--;
        }
    }
    lock_release(&marks_lock);
    return found;
}

bool marks_overlap(enum mark mark, struct range range)
{
    const struct mark_list *list = &lists[mark];
    bool found = false;

    if (likely(!list->count))
        return false;
    lock_acquire(&marks_lock);
    for (uint32_t i = 0; i < list->count && !found; i++)
        found = range_overlaps(list->ranges[i], range);
    lock_release(&marks_lock);
    return found;
}

bool marks_is_pinned(struct range range)
{
    return marks_overlap(MARK_PINNED, range);
}

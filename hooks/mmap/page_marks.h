/*
 * Remembers which marks the process has ever put on a page, of those that the kernel's list of mappings does
 * not show.
 *
 * It takes no lock. fork_endangers_pins() is for program context, and the rest may run in any hook and in a
 * signal handler.
 */
#ifndef HOOKS_MMAP_PAGE_MARKS_H
#define HOOKS_MMAP_PAGE_MARKS_H

#include <stdbool.h>

enum page_mark {
    PAGE_MARK_DONTFORK, /* Once ibv_fork_init() has run, libibverbs puts it on each page that it registers. */
    PAGE_MARK_TRAP,     /* A guard marker or a protection key, which makes the page fault. */
    PAGE_MARK_MOVED,    /* The kernel was asked to move a page that had an entry. */
    PAGE_MARK_COUNT,
};

void page_mark_note(enum page_mark mark);
bool page_mark_seen(enum page_mark mark);

/* Whether registering a page may hide it from forked children. */
static inline bool pins_hidden_from_children(void)
{
    return page_mark_seen(PAGE_MARK_DONTFORK);
}

/* Whether registered pages may be missing or stale after a fork, so idle entries must close before one. */
bool fork_endangers_pins(void);

#endif

/*
 * What each mapping call does to the table. Before the call, the ranges that it may take away are announced
 * as changing and their entries are invalidated. After it, the same is done for any range where new pages
 * have appeared, and the changes are ended.
 *
 * This module owns no state and waits for no lock, so it may run in any hook and in a signal handler. The one
 * exception is the program's own userfaultfd call, which takes `watcher_lock` and waits for the watcher to
 * stop. A call that releases or needs much memory may also wait a bounded time for the reaper.
 */
#ifndef HOOKS_MMAP_EFFECTS_H
#define HOOKS_MMAP_EFFECTS_H

#include "base/range.h"

#include <sys/syscall.h>

/* Older headers lack this. */
#ifndef SYS_process_madvise
#define SYS_process_madvise 440
#endif

enum { MAX_EFFECT_CHANGES = 2 };

/* One call in progress. The caller sets the first four fields, and zeroes the rest. */
struct effect {
    long number;
    uintptr_t arguments[6];
    const void *caller;
    intptr_t increment; /* An sbrk is a brk to where this would lead if no other thread moved the break. */

    /* The ranges that were announced, and what cache_change_begin() returned for each. */
    struct range ranges[MAX_EFFECT_CHANGES];
    uint32_t changes[MAX_EFFECT_CHANGES];
    uint32_t change_count;

    size_t released_pins;   /* The bytes of those ranges that entries pinned. */
    const void *outer_hook; /* What reclaim_enter_hook() returned. */
    bool resumes_watch, keeps_watch;
    bool repeated;
    int errno_before;
    uintptr_t break_before; /* It is set only for brk. */
};

/* Whether the system call with this number needs effect_begin() and effect_end(). */
bool effect_possible(long number);
void effect_begin(struct effect *effect);
/*
 * For these two `result` is -1 for a failure, with errno set. The first says whether to make the call again,
 * because it may have failed on our account, and that cause has since been removed.
 */
bool effect_calls_for_repeat(struct effect *effect, long result);
void effect_end(const struct effect *effect, long result);

#endif

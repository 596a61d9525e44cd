/*
 * The watcher, which uses userfaultfd to hear of the unmaps that go around libc. This module owns its state
 * and the descriptor that adds and removes ranges. The program could close that descriptor, so it is checked
 * before use. hooks/watch/reader.h has the thread that reads the events.
 *
 * `watcher_lock` is held to start, to stop and to add a range. Its holder may take `services_lock`, and
 * tries the table's lock. Program context, unless a function says otherwise.
 */
#ifndef HOOKS_WATCH_WATCHER_H
#define HOOKS_WATCH_WATCHER_H

#include "base/range.h"
#include "hooks/watch/status.h"

/* Starts the watcher if the settings and the host allow it. Returns whether it runs. */
bool watcher_start(void);
/* Stops the watcher and invalidates every entry. It starts again when it is next needed. */
void watcher_stop(void);
/* Stops it and starts it again, if its thread is stuck at a lower priority than the caller's. */
void watcher_replace_if_lowered(void);
/* Stops the watcher for good: the program has opened a userfaultfd, and a mapping can have only one. */
void watcher_stand_down(void);
/* The watcher does not run, and the interposers cannot stand in for it. It then counts as lost. */
void watcher_note_missing(void);

/* For the reaper, which finishes with a reader that has failed. Returns when to run it next. */
uint64_t watcher_chores(uint64_t now_ns);

/* Returns whether the mapping is now watched. */
bool watcher_add(struct range mapping);
/* The same for a whole shared mapping, which seldom merges with another anyway, and so needs no room. */
bool watcher_add_shared(struct range mapping);
/* Asks the kernel whether the page is watched. In doubt it returns false. */
bool watcher_confirm(uintptr_t page);
/* Waits until the kernel has no unmap in flight that the watcher has yet to hear of. False if it gives up. */
bool watcher_await_quiet(void);

/* These take no lock, and may run in any hook and in a signal handler. */
void watcher_remove(struct range range);
/* The same for the length of one call, during which the pages are announced as changing. */
bool watcher_suspend(struct range pages);
void watcher_resume(struct range pages);
bool watcher_is_running(void);
/* Whether so many mappings abut that few watches may begin. */
bool watcher_is_crowded(void);
bool watcher_ever_ran(void);
/*
 * Whether the program has taken userfaultfd from us for good, by opening its own or by a sandbox. Memory that
 * pins is then not cached. This is false where the host blocks userfaultfd, and under FIMRC_USERFAULTFD=no.
 */
bool watcher_was_lost(void);
struct layer_status watcher_status(void);

#endif

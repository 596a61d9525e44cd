/*
 * The watcher's thread, which reads userfaultfd's events and invalidates the ranges that they name. A thread
 * that unmaps watched memory waits for it, so it waits for nobody and only tries the table's lock.
 *
 * The reader has a descriptor table of its own, so a program that closes every descriptor can neither silence
 * it nor make it read something else. It is woken for a stop by the unmapping of a watched page, the
 * doorbell.
 *
 * The caller holds `watcher_lock` to start or stop the reader, and both take `services_lock`. Program
 * context.
 */
#ifndef HOOKS_WATCH_READER_H
#define HOOKS_WATCH_READER_H

#include "base/range.h"

enum reader_outcome { READER_STARTED, READER_SHORT_OF_RESOURCES, READER_UNSUPPORTED };

/*
 * The reader takes a copy of `fd`, so the caller still has to close it. On its own thread it calls
 * `after_events` after each read, and `on_failure` if it can no longer wait for events or read them. It is
 * then failing, until it is dismissed or stopped.
 */
enum reader_outcome reader_start(long fd, void (*after_events)(void), void (*on_failure)(void));
/* Returns false if the reader could not be woken, and so runs on. */
bool reader_stop(void);

/* These two take no lock. The second lets a failing reader end, once the other descriptor is closed. */
bool reader_is_failing(void);
void reader_dismiss(void);
/* This one takes no lock either. See service_is_below_caller(). */
bool reader_is_below_caller(void);
/* The page that must stay watched while the reader runs. This one may be called anywhere. */
struct range reader_doorbell(void);

#endif

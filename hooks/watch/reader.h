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

/* The reader takes a copy of `fd`, so the caller still has to close it. */
enum reader_outcome reader_start(long fd);
void reader_stop(void);
/* The page that must stay watched while the reader runs. This one may be called anywhere. */
struct range reader_doorbell(void);

#endif

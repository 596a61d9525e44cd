/*
 * Finds the entries that let a peer in and have been held for long with no new request. Such a hold looks
 * like a transfer that has timed out, so the entry is invalidated, and its last put closes it for real.
 *
 * A hit reads no clock. It only sets a bit, which the reaper turns into a time. This needs the table's lock.
 */
#ifndef CACHE_CORE_HOLDS_H
#define CACHE_CORE_HOLDS_H

#include <stdint.h>

/* The reaper calls this at each ALARM_HOLDS. */
void holds_review(uint64_t now_ns);

#endif

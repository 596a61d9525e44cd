/*
 * Ends the watches all over the process. An older kernel lets that end those of another userfaultfd too, and
 * nothing says which those are, so call neither function once one has been met.
 *
 * This module owns no state. The caller holds `watcher_lock`, and may be the reader.
 */
#ifndef HOOKS_WATCH_WITHDRAW_H
#define HOOKS_WATCH_WITHDRAW_H

/* The caller has invalidated every entry. */
void withdraw_everywhere(long fd);
/* Invalidates the entries that lose their watch. To register a large one again could fail under a memlock
 * limit. */
void withdraw_except_from_large_entries(long fd);

#endif

/*
 * The kernel cannot move a pinned page. So before a call that moves pages, the idle entries on them are
 * closed, except those that a provider's cache would have kept too.
 *
 * This module owns no state and waits for no lock, but it may wait a bounded time for the reaper. It may run
 * in any hook and in a signal handler.
 */
#ifndef HOOKS_MMAP_MIGRATION_H
#define HOOKS_MMAP_MIGRATION_H

#include "base/range.h"

void migration_prepare(struct range pages);
/* For mbind, move_pages and migrate_pages, with the call's six arguments. */
void migration_prepare_call(long number, const uintptr_t *arguments);

#endif

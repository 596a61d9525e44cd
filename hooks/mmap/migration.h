/*
 * The kernel cannot move or split a pinned page. So before a call that needs either, the idle entries on them
 * are closed, except those that a provider's cache would have kept too.
 *
 * This module counts what is released of each huge page. It waits for no lock, but it may wait a
 * bounded time for the reaper. It may run in any hook and in a signal handler.
 */
#ifndef HOOKS_MMAP_MIGRATION_H
#define HOOKS_MMAP_MIGRATION_H

#include "base/range.h"

#include <sys/uio.h>

/* For mbind, move_pages and migrate_pages, with the call's six arguments. */
void migration_prepare_call(long number, const uintptr_t *arguments);
/*
 * To free a part of a transparent huge page the kernel must split it. After munmap or MADV_DONTNEED it does
 * so when memory is short. For the `lazy` MADV_FREE it tries only once, and so that one waits.
 */
void migration_before_release(struct range pages, bool lazy);
/* The edge of a watched range cuts a mapping in two, and the kernel makes no huge page across that. */
void migration_before_collapse(struct range pages);
/*
 * For an MADV_COLLAPSE that has done only the first `done` bytes of these ranges. It also fails on a hole in
 * a watched mapping, so the rest lose all their entries and their watch. Returns whether there is a rest.
 */
bool migration_free_for_collapse(const struct iovec *ranges, size_t count, size_t done);

#endif

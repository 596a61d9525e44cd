/*
 * Finds out whether calls reach the interposers, by making test calls that they recognise. Each goes through
 * this library's own GOT, as a linked caller's does. dlsym would skip our hidden versions, and would not show
 * that another library has rewritten the GOT.
 *
 * This module has no lock of its own. selftest_run() takes the loader's. It and selftest_mapping_calls() are
 * for program context, and the rest may run in any hook and in a signal handler.
 */
#ifndef HOOKS_WATCH_SELFTEST_H
#define HOOKS_WATCH_SELFTEST_H

#include "base/range.h"
#include "hooks/watch/status.h"

/* The mapping calls are tested on this address. It is not a page's, so the kernel would refuse it anyway. */
enum { SELFTEST_ADDRESS = 0x5 };
/* free is tested on a block of this size, which is the least that never takes its fast path. */
enum { SELFTEST_BLOCK_SIZE = 1 << 15 };

/* An interposer sets `selftest_arrived` when called on `selftest_target`, which is NULL between tests. */
extern HIDDEN __thread void *volatile selftest_target;
extern HIDDEN __thread volatile bool selftest_arrived;

/* Tests free and the mapping calls. */
void selftest_run(void);
void selftest_mapping_calls(void);
/* Some calls are known to miss the interposers, so from now on only what userfaultfd watches is cached. */
void selftest_distrust(void);
/* The mprotect hook calls this for pages that are about to become writable. */
void selftest_note_writable(struct range range);

bool selftest_sees_free(void);
/* Whether the interposers alone hear of every release that goes through libc. */
bool selftest_sees_everything(void);

struct layer_status selftest_allocator_status(void);
struct layer_status selftest_mapping_calls_status(void);

#endif

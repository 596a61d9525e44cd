/*
 * The start of all the hooks, and their state for reports. Until hooks_arm() the interposers forward every
 * call and tell the table nothing.
 *
 * This module has no lock of its own. Program context.
 */
#ifndef HOOKS_MALLOC_START_H
#define HOOKS_MALLOC_START_H

#include "hooks/watch/config.h"
#include "hooks/watch/status.h"

/* Looks up the next definitions, the first time. It takes the loader's lock, so hold none of fimrc's. */
void hooks_init(void);
/* Call it once, after hooks_init() and cache_start(). */
void hooks_arm(const struct hooks_config *config);
/* Whether every block of base/side_heap.h would come back to the hooks. Call it after hooks_arm(). */
bool hooks_may_use_side_heap(void);
/* Frees the parked blocks and stops the watcher. It is for the end of the program's last thread. */
void hooks_release_all(void);

struct hooks_status {
    struct layer_status mapping_kinds, allocator, mapping_calls, watcher;
    uint64_t parked, unparked;
};

/* Takes no lock. */
struct hooks_status hooks_status(void);

#endif

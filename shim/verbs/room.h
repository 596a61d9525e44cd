/*
 * Idle regions count against the memlock limit, and so do a provider's pools, another library's regions and
 * some devices' queues. A call to libibverbs that fails for want of pins is therefore made once more, after
 * the idle regions have been closed, and no thread gets a new one until it has returned. The caller may be a
 * provider that holds its locks, so the reaper closes them, and the wait for it is bounded. Program context.
 */
#ifndef SHIM_VERBS_ROOM_H
#define SHIM_VERBS_ROOM_H

#include "base/compiler.h"

struct attempt {
    int errno_before;
    uint32_t closes_before;
    bool repeated;
};

struct attempt attempt_begin(void);
/* Call it after each try. Returns whether to make another, and then errno is as it was before the first. */
bool attempt_again(struct attempt *attempt, bool succeeded);

#endif

/*
 * Kinds of memory. Each kind has a file of its own that says how its pages are watched, so the code that
 * serves a request need not know which kind it has. This module takes no lock of its own. Program context.
 */
#ifndef SHIM_CORE_MEMORY_H
#define SHIM_CORE_MEMORY_H

#include "cache/types.h"
#include "shim/report/counters.h"

#define CACHEABLE BYPASS_COUNT /* There is no reason to bypass. */

enum memory_type { MEMORY_TYPE_HOST, MEMORY_TYPE_CUDA, MEMORY_TYPE_COUNT };

struct memory_kind {
    /* Says whether a range is already known not to be cacheable. It starts no watch. */
    enum bypass_reason (*recall)(struct range range);
    /* Says whether a range may be cached, and watches it if so. A pending entry covers it already. */
    enum bypass_reason (*watch)(struct range range, bool pins);
    /* Says whether a remote key may outlive its close on a range that is being watched. It may be NULL. */
    enum bypass_reason (*judge_for_peers)(struct range range);
    /* Returns what to register for a miss: the range, or more of its allocation, up to `limit` bytes. */
    struct range (*widen)(struct range range, size_t limit, bool for_peers);

    /* Returns a number that must be the same at a hit as it was at the miss, or 0 if none can be had. */
    uint64_t (*stamp)(struct range range, bool pins);
    enum cause cause_if_stamp_differs;

    /* These may be NULL. They do for one kind what memory_close_stale() and memory_chores() do for all. */
    void (*close_stale)(void);
    uint64_t (*chores)(uint64_t now_ns);
};

const struct memory_kind *memory_kind_of(enum memory_type type);
/* Call it before a real registration. It closes entries whose memory was freed where no hook could see. */
void memory_close_stale(void);
/* For the reaper, which looks for such memory with no call from the program. Returns when to run next. */
uint64_t memory_chores(uint64_t now_ns);

#endif

#include "hooks/watch/verdict.h"

#include "base/assert.h"
#include "base/syscall.h"
#include "hooks/watch/config.h"
#include "hooks/watch/known_mappings.h"
#include "hooks/watch/selftest.h"
#include "hooks/watch/stacks.h"
#include "hooks/watch/watcher.h"

enum { MAX_MAPPINGS_PER_RANGE = 256, LOCK_ATTEMPTS = 10 };

/* A reserved mapping up to this size is taken for a stack's guard, and a larger one for an arena's room. */
enum { LARGEST_GUARD = 1 << 20 };

static bool is_cacheable(enum mapping_kind kind)
{
    return kind == KIND_PRIVATE || (kind == KIND_SHARED && hooks_config.shared_memory);
}

/* The kernel may have merged a stack with the mapping above it. This keeps the part that holds `address`. */
static void split_at_stack(struct mapping *mapping, uintptr_t address)
{
    if (mapping->kind != KIND_PRIVATE)
        return;

    const uintptr_t stack_end = stacks_end_in(mapping->range);
    if (address < stack_end)
        *mapping = (struct mapping){{mapping->range.start, stack_end}, KIND_STACK, false};
    else if (stack_end)
        mapping->range.start = stack_end;
}

/* glibc keeps the stack of a thread that has ended for a later one. Only the guard below gives it away. */
static bool may_begin_with_stack(const struct mapping *mapping)
{
    struct mapping below;

    if (mapping->kind != KIND_PRIVATE || !maps_query(mapping->range.start - 1, &below))
        return false;
    return below.kind == KIND_RESERVED && range_size(below.range) <= LARGEST_GUARD;
}

/*
 * userfaultfd accepts a range with holes, and a hole may have been made unseen since we asked. Whatever is
 * mapped there later is not watched, and so stays a separate mapping. Asking again therefore shows how much
 * around `address` is really watched. Returns false if the address itself is no longer mapped.
 */
static bool trim_to_watched(struct mapping *mapping, uintptr_t address)
{
    struct mapping now;

    if (!maps_query(address, &now) || now.range.start > address)
        return false;
    mapping->range.start = max_u64(mapping->range.start, now.range.start);
    mapping->range.end = min_u64(mapping->range.end, now.range.end);
    return true;
}

/*
 * An arena grows by making part of the reserved mapping above it accessible. If that is watched in advance,
 * each new piece merges with the rest of the arena.
 */
static void watch_reserve_above(struct range mapping)
{
    struct mapping above;

    if (!maps_query(mapping.end, &above) || above.range.start != mapping.end)
        return;
    if (above.kind == KIND_RESERVED && range_size(above.range) > LARGEST_GUARD)
        watcher_add(above.range);
}

/*
 * Asks the kernel about the mapping at `address`, and remembers the answer. Even an answer that a concurrent
 * change keeps out of the store is good for the caller, whose pending entry hears of changes to its own
 * range.
 */
static bool learn_mapping(uintptr_t address, bool watch, struct mapping *mapping)
{
    known_mappings_begin_query();
    if (!maps_query(address, mapping) || mapping->range.start > address) {
        known_mappings_end_query();
        return false;
    }

    const struct range whole = mapping->range;
    split_at_stack(mapping, address);

    const bool cacheable = is_cacheable(mapping->kind);
    if (watch && cacheable && watcher_add(whole))
        mapping->watched = trim_to_watched(mapping, address);
    if (mapping->watched)
        watch_reserve_above(whole);
    else if (may_begin_with_stack(mapping))
        mapping->range.start = address & -sys_page_size(); /* What lies below stays unknown. */
    known_mappings_add(mapping, watch || !cacheable);
    known_mappings_end_query();
    return true;
}

static enum verdict judge_kind(enum mapping_kind kind)
{
    if (kind == KIND_READ_ONLY || kind == KIND_RESERVED)
        return MEMORY_READ_ONLY;
    if (kind == KIND_STACK)
        return MEMORY_STACK;
    if (!is_cacheable(kind))
        return MEMORY_SHARED;
    return MEMORY_WATCHED;
}

/* Judges the mapping at `address`, and leaves it in `*mapping`. */
static enum verdict judge_mapping(uintptr_t address, bool pins, struct mapping *mapping)
{
    const bool watch = pins && hooks_config.watcher != WATCHER_NEVER;
    bool settled = false;
    const bool known = known_mappings_find(address, mapping, &settled);
    const bool must_ask = !known || (watch && !settled);

    if (must_ask && !learn_mapping(address, watch, mapping))
        return MEMORY_UNKNOWN;

    const enum verdict verdict = judge_kind(mapping->kind);
    if (verdict != MEMORY_WATCHED || !pins || mapping->watched)
        return verdict;
    /* userfaultfd does not watch the mapping, so only the interposers can tell us of its release. */
    if (hooks_config.watcher == WATCHER_REQUIRED || !selftest_sees_everything())
        return MEMORY_UNWATCHED;
    return MEMORY_WATCHED;
}

/* Stops at the first mapping that is refused. It sets a bit in `*kinds_seen` for each kind that it meets. */
static enum verdict judge_range(struct range range, bool pins, uint32_t *kinds_seen)
{
    struct mapping mapping;

    ASSERT(known_mappings_locked());
    for (uint32_t count = 0; range.start < range.end; count++) {
        if (count == MAX_MAPPINGS_PER_RANGE)
            return MEMORY_UNKNOWN;

        const enum verdict verdict = judge_mapping(range.start, pins, &mapping);
        if (verdict != MEMORY_WATCHED)
            return verdict;
        *kinds_seen |= 1U << mapping.kind;
        range.start = mapping.range.end;
    }
    return MEMORY_WATCHED;
}

enum verdict watch_range(struct range range, bool pins)
{
    uint32_t kinds_seen = 0;

    /* Without the watcher we rely on the interposers, which another library may have bypassed by now. */
    if (pins && !watcher_start())
        selftest_mapping_calls();
    known_mappings_acquire();
    const enum verdict verdict = judge_range(range, pins, &kinds_seen);
    known_mappings_release();
    return pins && watcher_was_lost() ? MEMORY_UNWATCHED : verdict;
}

enum verdict watch_recall(struct range range)
{
    struct mapping mapping;
    bool settled;

    known_mappings_acquire();
    const bool known = known_mappings_find(range.start, &mapping, &settled);
    known_mappings_release();
    if (!known)
        return MEMORY_WATCHED;
    return judge_kind(mapping.kind);
}

bool range_is_private(struct range range)
{
    uint32_t kinds_seen = 0;

    /* The lock's holder may itself be inside the allocator, so we cannot wait for it without bound. */
    for (uint32_t attempt = 0; !known_mappings_try_acquire(); attempt++) {
        if (attempt == LOCK_ATTEMPTS)
            return false;
        back_off(attempt);
    }
    const enum verdict verdict = judge_range(range, false, &kinds_seen);
    known_mappings_release();
    return verdict == MEMORY_WATCHED && kinds_seen == 1U << KIND_PRIVATE;
}

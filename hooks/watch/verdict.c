#include "hooks/watch/verdict.h"

#include "base/assert.h"
#include "base/fork.h"
#include "base/syscall.h"
#include "hooks/watch/census.h"
#include "hooks/watch/config.h"
#include "hooks/watch/known_mappings.h"
#include "hooks/watch/learn.h"
#include "hooks/watch/objects.h"
#include "hooks/watch/selftest.h"
#include "hooks/watch/stacks.h"
#include "hooks/watch/watcher.h"

enum { MAX_MAPPINGS_PER_RANGE = 256, LOCK_ATTEMPTS = 10 };

static INHERITED atomic_bool has_shared_range;

/* Finds the mapping at `address` among those that are remembered, or else asks the kernel. */
static bool find_mapping(uintptr_t address, bool watch, struct mapping *mapping)
{
    bool settled = false;

    stacks_notice_caller();
    if (known_mappings_find(address, mapping, &settled) && (settled || !watch))
        return true;
    return learn_mapping(address, watch, KIND_PRIVATE_FILE, mapping);
}

/* The same, but it takes the lock, and asks the loader about a private file. */
static bool identify_mapping(uintptr_t address, bool watch, struct mapping *mapping)
{
    known_mappings_acquire();
    bool found = find_mapping(address, watch, mapping);
    known_mappings_release();
    if (!found || mapping->kind != KIND_PRIVATE_FILE)
        return found;

    const enum mapping_kind file_kind = objects_classify(address);
    known_mappings_acquire();
    found = learn_mapping(address, watch, file_kind, mapping);
    known_mappings_release();
    return found;
}

static enum verdict judge_kind(enum mapping_kind kind)
{
    if (kind == KIND_READ_ONLY || kind == KIND_PROTECTED || kind == KIND_RESERVED)
        return MEMORY_READ_ONLY;
    return kind_is_cacheable(kind) ? MEMORY_WATCHED : MEMORY_SHARED;
}

/* For a mapping that userfaultfd does not watch, so that only the interposers can tell us of its release. */
static enum verdict judge_unwatched(enum mapping_kind kind)
{
    if (kind == KIND_UNRECORDED_STACK)
        return MEMORY_STACK;
    if (kind == KIND_PLUGIN_DATA && !hooks_config.shared_memory)
        return MEMORY_SHARED;
    if (hooks_config.watcher == WATCHER_REQUIRED || !selftest_sees_everything() || objects_bypass_libc())
        return MEMORY_UNWATCHED;
    return MEMORY_WATCHED;
}

/* While the process is crowded most mappings are refused, and one that keeps being asked for gets its turn.
 */
static bool identify_among_crowd(uintptr_t address, struct mapping *mapping)
{
    if (!identify_mapping(address, true, mapping))
        return false;
    if (mapping->watched || !kind_is_cacheable(mapping->kind) || !census_grant_exception())
        return true;
    known_mappings_unsettle(mapping->range);
    return identify_mapping(address, true, mapping);
}

/* Stops at the first mapping that is refused. */
static enum verdict judge_range(struct range range, bool pins, bool refuse_stacks)
{
    const bool watch = pins && hooks_config.watcher != WATCHER_NEVER;
    const bool crowded = watch && watcher_is_crowded();
    struct mapping mapping;

    for (uint32_t count = 0; range.start < range.end; count++) {
        if (count == MAX_MAPPINGS_PER_RANGE)
            return MEMORY_UNKNOWN;
        if (crowded ? !identify_among_crowd(range.start, &mapping)
                    : !identify_mapping(range.start, watch, &mapping))
            return MEMORY_UNKNOWN;
        if (refuse_stacks && (mapping.kind == KIND_STACK || mapping.kind == KIND_UNRECORDED_STACK))
            return MEMORY_STACK;

        enum verdict verdict = judge_kind(mapping.kind);
        if (verdict == MEMORY_WATCHED && pins && !mapping.watched)
            verdict = crowded || watcher_is_crowded() ? MEMORY_UNWATCHED : judge_unwatched(mapping.kind);
        if (verdict != MEMORY_WATCHED)
            return verdict;
        range.start = mapping.range.end;
    }
    return MEMORY_WATCHED;
}

enum verdict watch_range(struct range range, bool pins)
{
    /* Without the watcher we rely on the interposers, which another library may have bypassed by now. */
    if (pins && !watcher_start()) {
        selftest_mapping_calls();
        if (objects_bypass_libc())
            watcher_note_missing();
    }

    const enum verdict verdict = judge_range(range, pins, false);
    return pins && watcher_was_lost() ? MEMORY_UNWATCHED : verdict;
}

bool watch_shared_range(struct range range)
{
    struct mapping mapping;

    has_shared_range = true;
    return maps_query(range.start, &mapping) && mapping.kind == KIND_SHARED &&
           range_covers(mapping.range, range) && watcher_add_shared(mapping.range) && !watcher_was_lost();
}

bool watch_covers_shared_memory(void)
{
    return hooks_config.shared_memory || has_shared_range;
}

enum verdict watch_judge_for_peers(struct range range)
{
    return judge_range(range, false, true);
}

bool watch_recall_mapping(uintptr_t address, struct mapping *mapping)
{
    bool settled;

    known_mappings_acquire();
    const bool known = known_mappings_find(address, mapping, &settled);
    known_mappings_release();
    return known;
}

enum verdict watch_recall(struct range range)
{
    struct mapping mapping;

    if (!watch_recall_mapping(range.start, &mapping) || mapping.kind == KIND_PRIVATE_FILE)
        return MEMORY_WATCHED;
    return judge_kind(mapping.kind);
}

bool range_is_private(struct range range)
{
    struct mapping mapping;

    /* The lock's holder may itself be inside the allocator, so we cannot wait for it without bound. */
    for (uint32_t attempt = 0; !known_mappings_try_acquire(); attempt++) {
        if (attempt == LOCK_ATTEMPTS)
            return false;
        back_off(attempt);
    }
    for (uint32_t count = 0; range.start < range.end && count < MAX_MAPPINGS_PER_RANGE; count++) {
        if (!find_mapping(range.start, false, &mapping) || mapping.kind != KIND_PRIVATE)
            break;
        range.start = mapping.range.end;
    }
    known_mappings_release();
    return range.start >= range.end;
}

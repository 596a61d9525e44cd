#include "hooks/watch/learn.h"

#include "base/syscall.h"
#include "hooks/watch/config.h"
#include "hooks/watch/known_mappings.h"
#include "hooks/watch/main_heap.h"
#include "hooks/watch/new_mappings.h"
#include "hooks/watch/next.h"
#include "hooks/watch/stacks.h"
#include "hooks/watch/watcher.h"

#include <sys/mman.h>

/* A reserved mapping up to this size is taken for a stack's guard, and a larger one for an arena's room. */
enum { LARGEST_GUARD = 1 << 20 };

bool kind_is_cacheable(enum mapping_kind kind)
{
    switch (kind) {
    case KIND_PRIVATE:
    case KIND_STACK:
    case KIND_UNRECORDED_STACK:
    case KIND_STATIC_DATA:
    case KIND_PLUGIN_DATA:
        return true;
    case KIND_SHARED:
        return hooks_config.shared_memory;
    default:
        return false;
    }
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
    mapping->range = range_intersection(mapping->range, now.range);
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

/* Narrows a private mapping to the part that the hooks saw being made, if they did. */
static bool narrow_to_new_mapping(struct mapping *mapping, uintptr_t address)
{
    struct range pages;

    if (mapping->kind != KIND_PRIVATE || !new_mappings_find(address, &pages))
        return false;
    mapping->range = range_intersection(mapping->range, pages);
    return true;
}

static bool learn_from_kernel(uintptr_t address, bool watch, enum mapping_kind file_kind,
                              struct mapping *mapping)
{
    if (!maps_query(address, mapping) || mapping->range.start > address)
        return false;
    main_heap_spare_last_page(&mapping->range, address);

    const struct range whole = mapping->range;
    const bool is_new = narrow_to_new_mapping(mapping, address);
    if (mapping->kind == KIND_PRIVATE_FILE)
        mapping->kind = file_kind;
    if (mapping->kind == KIND_PRIVATE && !is_new)
        stacks_narrow(mapping, address);
    if (watch && kind_is_cacheable(mapping->kind) && watcher_add(whole))
        mapping->watched = trim_to_watched(mapping, address);
    if (is_new)
        return true;
    if (mapping->watched && mapping->kind == KIND_PRIVATE)
        watch_reserve_above(whole);
    if (!mapping->watched && may_begin_with_stack(mapping))
        mapping->range.start = address & -sys_page_size(); /* What lies below stays unknown. */
    return true;
}

/* With MS_ASYNC the call does nothing, except to fail at a hole. */
static bool has_no_hole(struct range pages)
{
    return SYS(msync, pages.start, range_size(pages), MS_ASYNC) == 0;
}

/*
 * No hook sees glibc trim the main heap and grow it again, which may have happened just as the range was
 * added. The heap goes from the top, so all of the range is watched if its last page is.
 */
static bool has_not_regrown(struct range pages)
{
    return pages.start >= (uintptr_t)glibc_break || watcher_confirm(pages.end - sys_page_size());
}

/* Finds a mapping that was watched whole until a hook left a gap in it. */
static bool find_mapping_with_gap(uintptr_t address, struct mapping *mapping)
{
    bool settled;

    return known_mappings_find(address, mapping, &settled) && mapping->watched &&
           mapping->kind == KIND_PRIVATE;
}

/* Returns false if the kernel has to be asked after all. It always is where that is cheap. */
static bool learn_from_hooks(uintptr_t address, bool watch, struct mapping *mapping)
{
    struct range new_pages = {0};

    if (!maps_are_listed())
        return false;

    const bool is_new = new_mappings_find(address, &new_pages);
    if (!find_mapping_with_gap(address, mapping)) {
        mapping->range = new_pages;
        if (!is_new && !main_heap_find(address, &mapping->range))
            return false;
    }
    *mapping = (struct mapping){mapping->range, KIND_PRIVATE, false};
    if (!watch || !watcher_is_running())
        return true;
    if (!watcher_add(mapping->range))
        return watcher_is_crowded();
    mapping->watched = has_no_hole(mapping->range) && (is_new || has_not_regrown(mapping->range));
    return mapping->watched;
}

bool learn_mapping(uintptr_t address, bool watch, enum mapping_kind file_kind, struct mapping *mapping)
{
    known_mappings_begin_query();
    maps_begin_series();

    const bool found =
        learn_from_hooks(address, watch, mapping) || learn_from_kernel(address, watch, file_kind, mapping);
    maps_end_series();
    if (found)
        known_mappings_add(mapping, watch || !kind_is_cacheable(mapping->kind));
    known_mappings_end_query();
    return found;
}

#include "hooks/malloc/allocate.h"

#include "base/assert.h"
#include "cache/blocks.h"
#include "cache/changes.h"
#include "cache/invalidate.h"
#include "cache/start.h"
#include "hooks/malloc/blocks.h"
#include "hooks/malloc/chunk.h"
#include "hooks/malloc/discard.h"
#include "hooks/malloc/origins.h"
#include "hooks/malloc/park.h"
#include "hooks/malloc/policy.h"
#include "hooks/malloc/release.h"
#include "hooks/malloc/tracking.h"
#include "hooks/mmap/reclaim.h"
#include "hooks/watch/known_mappings.h"
#include "hooks/watch/new_mappings.h"
#include "hooks/watch/unwatch.h"
#include "hooks/watch/watched_ranges.h"

#include <errno.h>
#include <string.h>

/* Records a block that the program is about to get, and returns it. The block may be NULL. */
static void *track_allocation(void *block, size_t size, uint64_t origin)
{
    if (!block || size < slow_path_size)
        return block;
    if (tracking == TRACK_MAPPED_CHUNKS && !is_mapped_chunk(block))
        return block;

    const struct range extent = block_extent(block);
    if (range_size(extent) >= least_recorded_size()) {
        /*
         * glibc maps memory where no interposer sees it, so these may be new pages under old entries. In a
         * heap they are as a rule the pages of a block that was freed.
         */
        cache_invalidate(extent, is_mapped_chunk(block) ? CAUSE_UNMAPPED : CAUSE_ALLOCATED);
        if (is_mapped_chunk(block)) {
            known_mappings_forget(block_footprint(extent));
            new_mappings_add(block_footprint(extent));
        }
        blocks_add(extent, origin);
    }
    block_policy->note_allocation(extent, size);
    return block;
}

/*
 * A software provider writes by address. So a key that the program closed, over memory that it then unmapped,
 * can reach a block that glibc has just mapped there. Such a block waits for the reaper as a freed one would.
 */
static bool is_exposed(void *block)
{
    const struct range extent = block_extent(block);

    if (range_size(extent) < least_recorded_size() || cache_reentered())
        return false;
    return !cache_is_quiet(extent) && block_must_wait(extent);
}

/* Puts a new block in quarantine if a peer could still write to it. If so, the caller allocates another. */
static bool quarantine_if_exposed(void *block)
{
    if (!block || tracking < TRACK_GLIBC_BLOCKS || !is_exposed(block))
        return false;
    cache_quarantine(block_extent(block));
    return true;
}

ALWAYS_INLINE void *forward_call(enum allocator_call call, size_t size, size_t alignment)
{
    void *block = NULL;

    switch (call) {
    case CALL_MALLOC:
        return next_allocator.malloc(size);
    case CALL_CALLOC:
        return next_allocator.calloc(1, size);
    case CALL_MEMALIGN:
        return next_allocator.memalign(alignment, size);
    case CALL_ALIGNED_ALLOC:
        return next_allocator.aligned_alloc(alignment, size);
    case CALL_POSIX_MEMALIGN:
        if (next_allocator.posix_memalign(&block, alignment, size) != 0)
            return NULL;
        return block;
    case CALL_VALLOC:
        return next_allocator.valloc(size);
    case CALL_PVALLOC:
        return next_allocator.pvalloc(size);
    }
    return NULL;
}

/* Returns the block, or another in its place if a peer could still write to it. */
static void *replace_if_exposed(void *block, enum allocator_call call, const struct allocation *allocation)
{
    while (quarantine_if_exposed(block))
        block = forward_call(call, allocation->size, allocation->alignment);
    return block;
}

/* Most large blocks lie in a heap and under no entry. Such a block needs only its record. */
ALWAYS_INLINE bool record_if_plain(void *block, const struct allocation *allocation)
{
    if (!block || allocation->size < least_recorded_size() || is_mapped_chunk(block))
        return false;

    const struct range extent = block_extent(block);
    if (!cache_is_quiet(extent))
        return false;
    blocks_add(extent, allocation->origin);
    block_policy->note_allocation(extent, allocation->size);
    return true;
}

/* Call it when the allocator has failed. Returns whether to try again, and then errno is as it was before. */
static bool give_back_all(int errno_before)
{
    const bool had_parked = park_release_all();

    if (!reclaim_all() && !had_parked)
        return false;
    errno = errno_before;
    return true;
}

ALWAYS_INLINE bool may_fit_a_parked_block(size_t size)
{
    return size_bit(size) & load_relaxed(slow_size_bits);
}

/* This is kept out of line so that a program which has no table yet does not pay for its frame. */
static NOINLINE void *unpark_or_allocate(enum allocator_call call, size_t size, size_t alignment,
                                         const void *caller)
{
    const int saved_errno = errno;
    const struct allocation allocation = {size, alignment, .zeroed = call == CALL_CALLOC,
                                          .origin = origin_of(caller)};
    void *block = may_fit_a_parked_block(size) ? block_policy->unpark(&allocation) : NULL;

    if (block) {
        if (allocation.zeroed)
            memset(block, 0, size);
        return block;
    }

    const void *outer = reclaim_enter_hook(caller);
    reclaim_note_demand(size);
    block = forward_call(call, size, alignment);
    if (likely(record_if_plain(block, &allocation))) {
        reclaim_leave_hook(outer);
        return block;
    }
    block = replace_if_exposed(block, call, &allocation);
    if (!block && give_back_all(saved_errno))
        block = replace_if_exposed(forward_call(call, size, alignment), call, &allocation);
    reclaim_leave_hook(outer);
    return track_allocation(block, size, allocation.origin);
}

ALWAYS_INLINE bool is_of_no_interest(size_t size)
{
    return size < least_recorded_size() && !may_fit_a_parked_block(size);
}

NOINLINE void *allocate_tracked(enum allocator_call call, size_t size, size_t alignment, const void *caller)
{
    ASSERT(alignment && (alignment & (alignment - 1)) == 0);
    if (is_of_no_interest(size))
        return forward_call(call, size, alignment);
    if (tracking != TRACK_MAPPED_CHUNKS)
        return unpark_or_allocate(call, size, alignment, caller);

    void *block = forward_call(call, size, alignment);
    if (block && is_mapped_chunk(block))
        return track_allocation(block, size, NO_ORIGIN);
    return block;
}

NOINLINE void *allocate_on_the_side(enum allocator_call call, size_t size, const void *caller)
{
    void *block = side_heap_allocate(size, caller);

    if (block)
        return call == CALL_CALLOC ? memset(block, 0, size) : block;
    if (size >= slow_path_size)
        return allocate_tracked(call, size, MALLOC_ALIGNMENT, caller);
    return forward_call(call, size, MALLOC_ALIGNMENT);
}

/* Copies the old block's contents to `new_block`, which has `size` bytes, and frees the old block. */
static void *move_block(struct range old, void *new_block, size_t size)
{
    memcpy(new_block, (void *)old.start, min_u64(size, range_size(old)));
    release_block((void *)old.start, NULL);
    return new_block;
}

/* The allocator's realloc would free the old block at once, where release_block() puts it in quarantine. */
static void *resize_by_copying(struct range old, size_t size)
{
    if (size == 0) {
        release_block((void *)old.start, NULL);
        return NULL;
    }

    void *new_block = next_allocator.malloc(size);
    if (!new_block)
        return NULL;
    return move_block(old, new_block, size);
}

/* glibc copies the block if mremap refuses it for being watched only in part. */
static void *remap_chunk(struct range old, size_t size)
{
    const struct range footprint = block_footprint(old);
    const bool keeps_watch = may_be_watched(footprint) && unwatch_before_remap(footprint);
    void *resized = next_allocator.realloc((void *)old.start, size);

    if (keeps_watch && resized && is_mapped_chunk(resized))
        watched_ranges_add(block_footprint(block_extent(resized)));
    return resized;
}

/*
 * Whether a peer could still write to the block as it is resized. A copy touches every page, so only a small
 * block that grows is spared the wait for the reaper. A mapped chunk leaves no page to a later block.
 */
static bool must_be_copied(struct range old, size_t size)
{
    if (size > range_size(old) && range_size(old) < LARGE_BLOCK)
        return block_must_wait(old);
    return !block_await_closes(old) && !is_mapped_chunk((void *)old.start) && blocks_may_be_held();
}

/* realloc may move the pages or give some back, so the entries are invalidated even if it stays put. */
ALWAYS_INLINE void *resize(struct range old, size_t size)
{
    if (likely(block_is_only_recorded((void *)old.start, old))) {
        blocks_drop(old);
        return next_allocator.realloc((void *)old.start, size);
    }
    if (is_side_block((void *)old.start))
        return resize_by_copying(old, size);

    const struct range footprint = block_footprint(old);
    const bool registered = cache_minds_release(footprint);
    const bool was_mapped_chunk = is_mapped_chunk((void *)old.start);
    size_t pinned_bytes = 0;
    uint32_t change = 0;
    void *resized;

    if (registered) {
        change = cache_change_begin(footprint);
        if (!was_mapped_chunk || size < range_size(old)) /* A mapping that grows keeps every page. */
            pinned_bytes = cache_bytes_under(footprint);
        block_invalidate(old);
    }
    if (registered && must_be_copied(old, size)) {
        resized = resize_by_copying(old, size);
    } else {
        blocks_drop(old);
        park_forget(old);
        resized = was_mapped_chunk ? remap_chunk(old, size) : next_allocator.realloc((void *)old.start, size);
    }
    if (was_mapped_chunk)
        known_mappings_forget(footprint);
    if (registered)
        cache_change_end(change);
    reclaim_note_release(pinned_bytes);
    return resized;
}

/* Whether the allocator would leave the block as it is, as for most calls of a program that appends. */
static bool has_that_size_already(struct range old, size_t size)
{
    const size_t spare = range_size(old) - size;

    if (next_allocator.keeps_half_used)
        return spare < size;
    if (!next_allocator.is_glibc)
        return next_allocator.class_size && next_allocator.class_size(size, 0) == range_size(old);
    if (is_mapped_chunk((void *)old.start))
        return spare <= sys_page_size() - MALLOC_ALIGNMENT;
    return spare < MALLOC_ALIGNMENT;
}

/* Records the result of a realloc, and returns the block for the program. */
static void *track_resized(void *resized, size_t size)
{
    const struct allocation allocation = {.size = size, .origin = NO_ORIGIN};

    if (tracking != TRACK_MAPPED_CHUNKS && record_if_plain(resized, &allocation))
        return resized;
    if (resized && is_exposed(resized)) {
        void *safe = allocate_tracked(CALL_MALLOC, size, MALLOC_ALIGNMENT, NULL);

        if (safe)
            return move_block(block_extent(resized), safe, size);
    }
    return track_allocation(resized, size, NO_ORIGIN);
}

static NOINLINE void *resize_with_care(struct range old, size_t size, const void *caller)
{
    const int saved_errno = errno;
    const void *outer = reclaim_enter_hook(caller);

    if (size > range_size(old))
        reclaim_note_demand(size - range_size(old));

    void *resized = resize(old, size);
    if (!resized && size && give_back_all(saved_errno))
        resized = resize(old, size);
    resized = track_resized(resized, size);
    reclaim_leave_hook(outer);
    return resized;
}

void *reallocate_tracked(void *block, size_t size, const void *caller)
{
    const struct range old = block_extent(block);

    if (size && size <= range_size(old) && has_that_size_already(old, size))
        return block;
    if (is_of_no_interest(size) && block_is_untracked(block, old))
        return next_allocator.realloc(block, size);
    return resize_with_care(old, size, caller);
}

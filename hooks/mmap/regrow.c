#include "hooks/mmap/regrow.h"

#include "base/assert.h"
#include "hooks/mmap/pages.h"
#include "hooks/watch/next.h"
#include "hooks/watch/watcher.h"

#include <errno.h>
#include <linux/mman.h>
#include <sys/mman.h>

/* This came with Linux 5.7, and older headers lack it. */
#ifndef MREMAP_DONTUNMAP
#define MREMAP_DONTUNMAP 4
#endif

/* The old range is a head of one or more pieces, and then a tail of one piece, which alone grows. */
struct move {
    struct range old; /* It leaves out any part that the call cuts off. */
    uintptr_t tail_start;
    size_t growth;
    bool keep_old; /* The call has MREMAP_DONTUNMAP. */
};

static bool move_piece(const struct move *move, uintptr_t from, size_t size, size_t new_size, uintptr_t to)
{
    int flags = MREMAP_MAYMOVE | MREMAP_FIXED;

    if (move->keep_old)
        flags |= MREMAP_DONTUNMAP;
    return next_calls.mremap((void *)from, size, new_size, flags, (void *)to) != MAP_FAILED;
}

/* mremap gives EFAULT for pages of more than one mapping, before it finds that there is no room to grow. */
static bool is_one_mapping(uintptr_t start, size_t size)
{
    const long result = SYS(mremap, start, size, size + sys_page_size(), 0);

    if (result > 0)
        SYS(mremap, start, size + sys_page_size(), size, 0);
    return result != -EFAULT;
}

/* The same as end_of_piece() for a process that cannot read /proc, which says nothing of the kind. */
static uintptr_t probe_end_of_piece(uintptr_t address, uintptr_t limit)
{
    size_t most_pages = (limit - address) / sys_page_size();
    size_t pages = 0;

    while (pages < most_pages) {
        const size_t middle = (pages + most_pages + 1) / 2;

        if (is_one_mapping(address, middle * sys_page_size()))
            pages = middle;
        else
            most_pages = middle - 1;
    }
    return pages ? address + pages * sys_page_size() : 0;
}

/*
 * Returns the end of the mapping at `address`, or `limit` if that is lower. Returns 0 if nothing is mapped
 * there, or if it is not of the kind `*kind`. KIND_NONE matches any kind, and is replaced by the one found.
 */
static uintptr_t end_of_piece(uintptr_t address, uintptr_t limit, enum mapping_kind *kind)
{
    struct mapping mapping;

    if (!maps_query(address, &mapping))
        return probe_end_of_piece(address, limit);
    if (mapping.range.start > address)
        return 0;
    if (*kind != KIND_NONE && *kind != mapping.kind)
        return 0;
    *kind = mapping.kind;
    return min_u64(mapping.range.end, limit);
}

/* Returns how many bytes were moved. */
static size_t move_pieces(const struct move *move, struct range from, uintptr_t to)
{
    enum mapping_kind kind = KIND_NONE;
    size_t moved = 0;

    while (moved < range_size(from)) {
        const uintptr_t start = from.start + moved;
        const uintptr_t end = end_of_piece(start, from.end, &kind);

        if (!end || !move_piece(move, start, end - start, end - start, to + moved))
            break;
        moved += end - start;
    }
    return moved;
}

/* Takes back addresses that a move has left, unless another thread has mapped something there meanwhile. */
static bool reclaim(const struct move *move, uintptr_t start, size_t size)
{
    if (move->keep_old)
        return true;
    return SYS(mmap, start, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1) > 0;
}

/* The tail goes first, since its growth is likeliest to fail. A later failure moves everything back. */
static bool move_all(const struct move *move, uintptr_t to)
{
    const struct range head = {move->old.start, move->tail_start};
    const size_t tail_size = move->old.end - move->tail_start;
    const uintptr_t new_tail_start = to + range_size(head);

    if (!move_piece(move, move->tail_start, tail_size, tail_size + move->growth, new_tail_start))
        return false;

    const size_t moved = move_pieces(move, head, to);
    if (moved == range_size(head))
        return true;
    if (moved && reclaim(move, head.start, moved))
        move_pieces(move, (struct range){to, to + moved}, head.start);
    if (reclaim(move, move->tail_start, tail_size))
        move_piece(move, new_tail_start, tail_size + move->growth, tail_size, move->tail_start);
    return false;
}

static bool grow_in_place(const struct move *move)
{
    const size_t tail_size = move->old.end - move->tail_start;

    return next_calls.mremap((void *)move->tail_start, tail_size, tail_size + move->growth, 0) != MAP_FAILED;
}

/* Returns the new address, or -1. */
static long remap(const struct move *move, uintptr_t flags, uintptr_t target)
{
    if (flags & MREMAP_FIXED)
        return move_all(move, target) ? (long)target : -1;
    if (!move->keep_old && grow_in_place(move))
        return (long)move->old.start;
    if (!(flags & MREMAP_MAYMOVE))
        return -1;

    /* After a failure the room is not unmapped, since parts of it may be another thread's by then. */
    const size_t new_size = range_size(move->old) + move->growth;
    const long room = SYS(mmap, 0, new_size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1);
    if (room <= 0 || !move_all(move, (uintptr_t)room))
        return -1;
    return room;
}

/* Returns the start of the last piece, or 0 if the range has a hole or pieces of different kinds. */
static uintptr_t find_tail(struct range range, enum mapping_kind *kind)
{
    uintptr_t start = range.start;

    for (;;) {
        const uintptr_t end = end_of_piece(start, range.end, kind);

        if (!end)
            return 0;
        if (end >= range.end)
            return start;
        start = end;
    }
}

long regrow_in_pieces(const struct effect *effect)
{
    const struct range whole = round_to_pages(effect->arguments[0], effect->arguments[1]);
    const size_t new_size = round_to_pages(0, effect->arguments[2]).end;
    const uintptr_t flags = effect->arguments[3];
    const uintptr_t target = effect->arguments[4];
    const size_t kept_size = min_u64(new_size, range_size(whole));
    struct move move = {
        .old = {whole.start, whole.start + kept_size},
        .growth = new_size - kept_size,
        .keep_old = flags & MREMAP_DONTUNMAP,
    };
    enum mapping_kind kind = KIND_NONE;

    ASSERT(effect->number == SYS_mremap);
    if (errno != EFAULT || !watcher_ever_ran())
        return -1;
    move.tail_start = find_tail(move.old, &kind);

    const bool in_pieces = move.tail_start > whole.start;
    if (!in_pieces || kind == KIND_SHARED || kind == KIND_PRIVATE_FILE || kind == KIND_DEVICE)
        return -1;

    /*
     * When the range shrinks, the call that failed may have unmapped the excess already, and another thread
     * may have reused the addresses. Only what continues the tail's mapping is surely the caller's.
     */
    const uintptr_t excess_end = end_of_piece(move.tail_start, whole.end, &kind);
    const long result = remap(&move, flags, target);
    if (result == -1) {
        errno = ENOMEM;
        return -1;
    }
    if (excess_end > move.old.end)
        next_calls.munmap((void *)move.old.end, excess_end - move.old.end);
    errno = effect->errno_before;
    return result;
}

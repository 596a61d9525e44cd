/*
 * mremap takes one mapping at a time. A piece that is added beside a watched mapping does not merge with it,
 * and once it is touched never will, so a call that works without fimrc would fail. This does it piece by
 * piece.
 */
#include "hooks/internal.h"

#include <errno.h>
#include <sys/mman.h>

static bool move(uintptr_t from, size_t size, size_t new_size, uintptr_t to)
{
    return next_calls.mremap((void *)from, size, new_size, MREMAP_MAYMOVE | MREMAP_FIXED, (void *)to) !=
           MAP_FAILED;
}

/* The end of the private mapping at `address`, or of the range; 0 if there is no such mapping. */
static uintptr_t end_of_piece(uintptr_t address, struct range range)
{
    struct mapping mapping;
    const bool found = maps_query(address, &mapping) && mapping.range.start <= address;
    return found && mapping.kind == KIND_PRIVATE ? smaller(mapping.range.end, range.end) : 0;
}

/* Returns how many bytes were moved. */
static size_t move_pieces(struct range range, uintptr_t to)
{
    uintptr_t at = range.start;

    for (uintptr_t end; at < range.end && (end = end_of_piece(at, range)); at = end)
        if (!move(at, end - at, end - at, to + (at - range.start)))
            break;
    return at - range.start;
}

/* The last piece goes first, since its growth is what is likely to fail. */
static bool move_all(struct range old, uintptr_t last, size_t growth, uintptr_t to)
{
    const size_t head = last - old.start, tail = old.end - last;

    if (!move(last, tail, tail + growth, to + head))
        return false;

    const size_t moved = move_pieces((struct range){old.start, last}, to);
    if (moved < head) {
        move_pieces((struct range){to, to + moved}, old.start);
        move(to + head, tail + growth, tail, last);
    }
    return moved == head;
}

static long regrow(struct range old, uintptr_t last, size_t growth, uintptr_t flags, uintptr_t target)
{
    const size_t tail = old.end - last, size = range_size(old) + growth;

    if (flags & MREMAP_FIXED)
        return move_all(old, last, growth, target) ? (long)target : -1;
    if (next_calls.mremap((void *)last, tail, tail + growth, 0) != MAP_FAILED)
        return (long)old.start;

    const long room =
        flags & MREMAP_MAYMOVE ? SYS(mmap, 0, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1) : -1;
    if (room < 0)
        return -1;
    if (move_all(old, last, growth, (uintptr_t)room))
        return room;
    SYS(munmap, room, size);
    return -1;
}

long regrow_in_pieces(const struct effect *effect)
{
    const uintptr_t *argument = effect->arguments;
    const struct range old = range_round(argument[0], argument[1], sys_page_size());
    const size_t size = range_round(0, argument[2], sys_page_size()).end;
    uintptr_t last = old.start, end;

    if (errno != EFAULT || !watcher_ever_ran() || size < range_size(old) ||
        (argument[3] & ~(uintptr_t)(MREMAP_MAYMOVE | MREMAP_FIXED) & UINT32_MAX))
        return -1;
    while ((end = end_of_piece(last, old)) && end < old.end)
        last = end;
    if (!end || last == old.start)
        return -1;

    const long result = regrow(old, last, size - range_size(old), argument[3], argument[4]);
    errno = result == -1 ? ENOMEM : effect->errno_before;
    return result;
}

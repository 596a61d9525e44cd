/*
 * mremap takes one mapping at a time. A piece that is added beside a watched mapping does not merge with it,
 * and once it is touched never will, so a call that works without fimrc would fail. This does it piece by
 * piece.
 */
#include "hooks/internal.h"

#include <errno.h>
#include <linux/mman.h>
#include <sys/mman.h>

struct move {
    struct range old;
    uintptr_t last; /* where its last piece starts */
    size_t growth;
    int flags; /* MREMAP_DONTUNMAP or none */
};

static bool move_one(const struct move *move, uintptr_t from, size_t size, size_t new_size, uintptr_t to)
{
    const int flags = MREMAP_MAYMOVE | MREMAP_FIXED | move->flags;
    return next_calls.mremap((void *)from, size, new_size, flags, (void *)to) != MAP_FAILED;
}

/* The end of the mapping at `address`, or of the range; 0 if there is none, or it is not of this kind. */
static uintptr_t end_of_piece(uintptr_t address, struct range range, enum mapping_kind *kind)
{
    struct mapping mapping;

    if (!maps_query(address, &mapping) || mapping.range.start > address ||
        (*kind != KIND_NONE && *kind != mapping.kind))
        return 0;
    *kind = mapping.kind;
    return smaller(mapping.range.end, range.end);
}

/* Returns how many bytes were moved. */
static size_t move_pieces(const struct move *move, struct range range, uintptr_t to)
{
    enum mapping_kind kind = KIND_NONE;
    uintptr_t at = range.start;

    for (uintptr_t end; at < range.end && (end = end_of_piece(at, range, &kind)); at = end)
        if (!move_one(move, at, end - at, end - at, to + (at - range.start)))
            break;
    return at - range.start;
}

/*
 * The last piece goes first, since its growth is what is likely to fail. Should a later one fail, the
 * addresses that were left are taken back only if they are still free.
 */
static bool move_all(const struct move *move, uintptr_t to)
{
    const size_t head = move->last - move->old.start, tail = move->old.end - move->last;
    const int reserve = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE;

    if (!move_one(move, move->last, tail, tail + move->growth, to + head))
        return false;

    const size_t moved = move_pieces(move, (struct range){move->old.start, move->last}, to);
    if (moved == head)
        return true;
    if (moved && (move->flags || SYS(mmap, move->old.start, moved, PROT_NONE, reserve, -1) > 0))
        move_pieces(move, (struct range){to, to + moved}, move->old.start);
    if (move->flags || SYS(mmap, move->last, tail, PROT_NONE, reserve, -1) > 0)
        move_one(move, to + head, tail + move->growth, tail, move->last);
    return false;
}

static long remap(const struct move *move, uintptr_t flags, uintptr_t target)
{
    const size_t tail = move->old.end - move->last, size = range_size(move->old) + move->growth;

    if (flags & MREMAP_FIXED)
        return move_all(move, target) ? (long)target : -1;
    if (!move->flags && next_calls.mremap((void *)move->last, tail, tail + move->growth, 0) != MAP_FAILED)
        return (long)move->old.start;

    /* After a failure the room is left reserved, since parts of it may be another thread's by then. */
    const long room =
        flags & MREMAP_MAYMOVE ? SYS(mmap, 0, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1) : -1;
    return room > 0 && move_all(move, (uintptr_t)room) ? room : -1;
}

long regrow_in_pieces(const struct effect *effect)
{
    const uintptr_t *argument = effect->arguments;
    const struct range whole = range_round(argument[0], argument[1], sys_page_size());
    const size_t size = range_round(0, argument[2], sys_page_size()).end,
                 kept = smaller(size, range_size(whole));
    struct move move = {
        {whole.start, whole.start + kept}, whole.start, size - kept, (int)argument[3] & MREMAP_DONTUNMAP};
    enum mapping_kind kind = KIND_NONE;
    uintptr_t end;

    if (errno != EFAULT || !watcher_ever_ran())
        return -1;
    while ((end = end_of_piece(move.last, move.old, &kind)) && end < move.old.end)
        move.last = end;
    if (!end || move.last == whole.start || kind == KIND_SHARED || kind == KIND_DEVICE)
        return -1;

    /* The call that failed may have unmapped the excess, and only what continues the last piece is surely
     * ours. */
    const uintptr_t excess_end = end_of_piece(move.last, whole, &kind);
    const long result = remap(&move, argument[3], argument[4]);
    if (result != -1 && excess_end > move.old.end)
        next_calls.munmap((void *)move.old.end, excess_end - move.old.end);
    errno = result == -1 ? ENOMEM : effect->errno_before;
    return result;
}

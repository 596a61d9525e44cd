/*
 * Joins a miss with the live entries that touch it. A merge registers their bytes again, so it must leave a
 * region several times larger than any that it replaces: then no byte is registered more than a few times.
 */
#include "cache/table.h"
#include "cache/tree.h"

enum { MOST_MEMBERS = 128, MOST_ADJACENT_MEMBERS = 48, NEIGHBOURS_TO_ASK = 64 };

/* Joining mere neighbours is a bet that they will be used again. This many bytes may be staked before one is
 * won. */
enum { MOST_STAKED = 16 << 20 };

/* In halves. A request that straddles entries has shown that their borders cost misses; mere neighbours have
 * not. */
enum { GROWTH_IF_STRADDLING = 3, GROWTH_IF_ADJACENT = 32 };

static bool joinable(const struct entry *entry, const struct request *request)
{
    const uint32_t spare = request->spare_rights;
    return entry_live(entry) &&
           (peek(entry->kind) | spare) == (kind_of(request->space, request->rights) | spare) &&
           (peek(entry->kind) & request->rights) == request->rights;
}

/* Keeps in `best` the smallest entry that holds the byte at `address`. */
static void consider(const struct request *request, uintptr_t address, struct range *best)
{
    struct walk walk;
    uint32_t asked = 0;

    FOR_OVERLAPPING (entry, &walk, ((struct range){address, address + 1})) {
        if (joinable(entry, request) && (!best->end || range_size(entry_range(entry)) < range_size(*best)))
            *best = entry_range(entry);
        if (++asked == NEIGHBOURS_TO_ASK)
            break;
    }
}

static bool straddles(const struct request *request)
{
    struct range member = {0, 0};

    consider(request, request->range.start, &member);
    consider(request, request->range.end - 1, &member);
    return member.end;
}

struct range merge_plan(const struct request *request, struct range range, size_t limit)
{
    const bool straddling = straddles(request);
    const uint64_t growth = straddling ? GROWTH_IF_STRADDLING : GROWTH_IF_ADJACENT;
    struct range span = range, plan = range;
    uint64_t largest = range_size(range);

    if (table.staked >= MOST_STAKED && !straddling)
        return range;
    if (!straddling)
        limit = smaller(limit, MOST_STAKED);
    if (range_size(range) > limit / growth * 2)
        return range;
    for (uint32_t members = 0; members < (straddling ? MOST_MEMBERS : MOST_ADJACENT_MEMBERS); members++) {
        struct range member = {0, 0};
        consider(request, span.start - 1, &member);
        consider(request, span.end, &member);
        /* A member that covers the request is in use, and its twin would gain nothing by growing. */
        if (!member.end || range_covers(member, request->range) ||
            range_size(range_hull(span, member)) > limit)
            break;
        span = range_hull(span, member);
        largest = larger(largest, range_size(member));
        if (2 * range_size(span) >= growth * largest)
            plan = span;
    }
    if (range_size(plan) > range_size(range))
        table.staked = straddling ? 0 : table.staked + range_size(plan);
    return plan;
}

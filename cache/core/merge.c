#include "cache/core/merge.h"

#include "cache/core/mutex.h"
#include "cache/core/table.h"
#include "cache/core/tree.h"

enum { NEIGHBOURS_TO_ASK = 64 };

/* Merging mere neighbours is a guess that they will be used again. This bounds the bytes that await proof. */
enum { MOST_SPECULATIVE_BYTES = 16 << 20 };

struct merge_rule {
    uint32_t most_members;
    uint32_t growth_in_halves; /* The result must be this many halves of the largest member. */
};

/*
 * A request that straddles entries has shown that their borders cost misses. One that touches them has not.
 */
static const struct merge_rule when_straddling = {.most_members = 128, .growth_in_halves = 3};
static const struct merge_rule when_adjacent = {.most_members = 48, .growth_in_halves = 32};

static INHERITED uint64_t speculative_bytes;

void merge_note_reuse(void)
{
    speculative_bytes = 0;
}

static bool is_joinable(const struct entry *entry, const struct request *request)
{
    const uint32_t rights = entry_rights(entry);
    const bool has_enough_rights = (rights & request->rights) == request->rights;
    const bool has_too_many_rights = rights & ~(uint32_t)(request->rights | request->spare_rights);

    return entry_is_valid(entry) && entry_partition_id(entry) == request->partition->id &&
           has_enough_rights && !has_too_many_rights;
}

/* Keeps in `smallest` the smallest joinable entry that holds the byte at `address`. Its end is 0 for none. */
static void find_smallest_at(const struct request *request, uintptr_t address, struct range *smallest)
{
    struct walk walk;
    uint32_t asked = 0;

    FOR_OVERLAPPING (entry, &walk, ((struct range){address, address + 1})) {
        const struct range range = entry_range(entry);

        if (is_joinable(entry, request) && (!smallest->end || range_size(range) < range_size(*smallest)))
            *smallest = range;
        if (++asked == NEIGHBOURS_TO_ASK)
            break;
    }
}

static bool straddles(const struct request *request)
{
    struct range member = {0, 0};

    find_smallest_at(request, request->range.start, &member);
    find_smallest_at(request, request->range.end - 1, &member);
    return member.end != 0;
}

static struct range grow(const struct request *request, struct range range, size_t limit,
                         struct merge_rule rule)
{
    struct range span = range;
    struct range plan = range;
    uint64_t largest = range_size(range);

    if (range_size(range) > limit / rule.growth_in_halves * 2)
        return range;
    for (uint32_t members = 0; members < rule.most_members; members++) {
        struct range member = {0, 0};

        find_smallest_at(request, span.start - 1, &member);
        find_smallest_at(request, span.end, &member);
        if (!member.end || range_size(range_hull(span, member)) > limit)
            break;
        /* A member that covers the request is in use, and a second entry would gain nothing by growing. */
        if (range_covers(member, request->range))
            break;
        span = range_hull(span, member);
        largest = max_u64(largest, range_size(member));
        if (2 * range_size(span) >= rule.growth_in_halves * largest)
            plan = span;
    }
    return plan;
}

struct range merge_plan(const struct request *request, struct range range, size_t limit)
{
    struct range plan = range;

    ASSERT_TABLE_LOCKED();
    if (straddles(request)) {
        plan = grow(request, range, limit, when_straddling);
        if (range_size(plan) > range_size(range))
            speculative_bytes = 0;
    } else if (speculative_bytes < MOST_SPECULATIVE_BYTES) {
        plan = grow(request, range, min_u64(limit, MOST_SPECULATIVE_BYTES), when_adjacent);
        if (range_size(plan) > range_size(range))
            speculative_bytes += range_size(plan);
    }
    return plan;
}

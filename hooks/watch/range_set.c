#include "hooks/watch/range_set.h"

#include "hooks/watch/packed_range.h"

/* Taking the first empty place keeps the searches short. */
bool range_set_try_add(struct range_set *set, struct range pages)
{
    for (uint32_t i = 0; i < RANGE_SET_SIZE; i++) {
        if (!load_relaxed(set->members[i])) {
            atomic_raise_to(&set->used, i + 1);
            set->members[i] = range_pack(pages);
            return true;
        }
    }
    return false;
}

void range_set_add(struct range_set *set, struct range pages)
{
    if (!range_set_try_add(set, pages))
        set->members[set->next_victim++ % RANGE_SET_SIZE] = range_pack(pages);
}

bool range_set_is_full(const struct range_set *set)
{
    for (uint32_t i = 0; i < RANGE_SET_SIZE; i++)
        if (!load_relaxed(set->members[i]))
            return false;
    return true;
}

bool range_set_find(const struct range_set *set, struct range range, struct range *member)
{
    const uint32_t used = set->used;

    for (uint32_t i = 0; i < used; i++) {
        *member = range_unpack(set->members[i]);
        if (range_overlaps(*member, range))
            return true;
    }
    return false;
}

bool range_set_take(struct range_set *set, struct range range, struct range *member)
{
    const uint32_t used = set->used;

    for (uint32_t i = 0; i < used; i++) {
        uint64_t packed = set->members[i];

        *member = range_unpack(packed);
        if (range_overlaps(*member, range) && atomic_compare_exchange_strong(&set->members[i], &packed, 0))
            return true;
    }
    return false;
}

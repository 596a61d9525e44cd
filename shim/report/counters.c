#include "shim/report/counters.h"

#define AS_TOTAL_NAME(id, key, unit, merge, list, words) {key, words},
#define AS_TOTAL_RULES(id, key, unit, merge, list, words) {unit, merge, list},
#define AS_NAME(id, key, words) {key, words},

const struct counter_name total_names[TOTAL_COUNT] = {TOTALS(AS_TOTAL_NAME)};
const struct total_rules total_rules[TOTAL_COUNT] = {TOTALS(AS_TOTAL_RULES)};
const struct counter_name miss_names[MISS_COUNT] = {MISS_REASONS(AS_NAME)};
const struct counter_name bypass_names[BYPASS_COUNT] = {BYPASS_REASONS(AS_NAME)};
const struct counter_name layer_names[LAYER_COUNT] = {
    [LAYER_MAPPING_KINDS] = {"mapping_kinds", "mapping kinds"},
    [LAYER_ALLOCATOR] = {"allocator", "allocator"},
    [LAYER_MAPPING_CALLS] = {"mapping_calls", "mapping calls"},
    [LAYER_USERFAULTFD] = {"userfaultfd", "userfaultfd"},
};

bool next_reason(const uint64_t *counts, size_t count, uint64_t *shown, size_t *reason)
{
    _Static_assert(MISS_COUNT <= 64 && BYPASS_COUNT <= 64, "`shown` has a bit for each reason");
    uint64_t most = 0;

    for (size_t i = 0; i < count; i++) {
        const bool already_shown = *shown & (UINT64_C(1) << i);
        if (!already_shown && counts[i] > most) {
            most = counts[i];
            *reason = i;
        }
    }
    if (most == 0)
        return false;
    *shown |= UINT64_C(1) << *reason;
    return true;
}

uint64_t size_class_limit(size_t size_class)
{
    if (size_class >= SIZE_CLASSES - 1)
        return UINT64_MAX;
    return UINT64_C(4096) << (2 * size_class);
}

uint64_t capped_sum(uint64_t one, uint64_t other)
{
    if (one > INT64_MAX || other > INT64_MAX - one)
        return INT64_MAX;
    return one + other;
}

uint64_t scaled(uint64_t value, uint64_t part, uint64_t whole)
{
    if (whole == 0)
        return 0;

    const unsigned __int128 result = (unsigned __int128)value * part / whole;
    return result > INT64_MAX ? INT64_MAX : (uint64_t)result;
}

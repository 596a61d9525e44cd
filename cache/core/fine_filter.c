#include "cache/core/fine_filter.h"

#include "cache/core/mutex.h"
#include "cache/core/table.h"
#include "cache/core/tree.h"

static void learn_span(struct range span)
{
    uint32_t clear = UINT32_MAX;
    struct walk walk;

    FOR_OVERLAPPING (entry, &walk, span)
        clear &= ~fine_units(range_intersection(entry_range(entry), span));
    *filter_cell(span.start) |= HAS_FINE_WORDS;
    *fine_word(span.start) = (uint64_t)fine_tag(span.start) << SPAN_UNITS | clear;
}

void fine_filter_learn(struct range range)
{
    ASSERT_TABLE_LOCKED();
    while (range.start < range.end) {
        const struct range part = first_part(range, FINE_SPAN);

        if (!fine_filter_is_clear(part))
            learn_span(range_round(part.start, 1, FINE_SPAN));
        range.start = part.end;
    }
}

void fine_filter_forget(uintptr_t granule_start)
{
    ASSERT_TABLE_LOCKED();
    if (likely(!(load_relaxed(*filter_cell(granule_start)) & HAS_FINE_WORDS)))
        return;
    for (uintptr_t offset = 0; offset < GRANULE; offset += FINE_SPAN)
        *fine_word(granule_start + offset) = 0;
    *filter_cell(granule_start) &= ~(uint32_t)HAS_FINE_WORDS;
}

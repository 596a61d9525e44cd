#include "hooks/malloc/size_history.h"

enum { CYCLES_BEFORE_PARKING = 2, SIMILAR_FACTOR = 4, PASSES_BEFORE_ANY_TAKER = 4 };

static bool is_similar(size_t a, size_t b)
{
    return a / SIMILAR_FACTOR <= b && b / SIMILAR_FACTOR <= a;
}

/* If there is no record for this size, the oldest one is replaced. */
static struct size_record *record_for(struct size_history *history, size_t size)
{
    struct size_record *oldest = &history->records[0];

    for (uint32_t i = 0; i < MAX_SIZE_RECORDS; i++) {
        struct size_record *record = &history->records[i];

        if (record->size && is_similar(record->size, size))
            return record;
        if (record->freed_ns < oldest->freed_ns)
            oldest = record;
    }
    *oldest = (struct size_record){.size = size};
    return oldest;
}

static void count_cycle(struct size_record *record, const struct freed_block *block)
{
    const bool registered_soon = record->freed_ns && block->registered_ns < record->freed_ns + CYCLE_NS;

    record->cycle_began_ns = block->freed_ns;
    if (registered_soon)
        record->cycles++;
    else
        record->cycles = 0;
}

bool size_history_note_free(struct size_history *history, const struct freed_block *block)
{
    struct size_record *record = record_for(history, block->size);
    const bool short_lived = block->was_unparked || block->freed_ns - block->registered_ns < CYCLE_NS;

    /* Freeing many blocks in a row proves nothing, so a cycle needs a registration after the first free. */
    if (!block->was_unparked && block->registered_ns > record->cycle_began_ns)
        count_cycle(record, block);
    if (!block->was_unparked && record->passed_over < PASSES_BEFORE_ANY_TAKER)
        record->passed_over = block->passed_over ? record->passed_over + 1 : 0;
    record->size = block->size;
    record->freed_ns = block->freed_ns;
    return short_lived && record->cycles >= CYCLES_BEFORE_PARKING;
}

bool size_history_shows_other_takers(struct size_history *history, size_t size)
{
    return record_for(history, size)->passed_over == PASSES_BEFORE_ANY_TAKER;
}

void size_history_restart(struct size_history *history, size_t size, uint64_t now_ns)
{
    struct size_record *record = record_for(history, size);

    record->cycles = 0;
    record->restarted_ns = now_ns;
}

uint64_t size_history_restarted_ns(struct size_history *history, size_t size)
{
    return record_for(history, size)->restarted_ns;
}

void size_history_note_expiry(struct size_history *history, size_t size, uint64_t parked_ns, uint64_t now_ns)
{
    struct size_record *record = record_for(history, size);

    if (record->freed_ns + parked_ns <= now_ns)
        *record = (struct size_record){0};
}

/*
 * The sizes of the registered blocks that the program has freed lately, from which parking learns whether a
 * size recurs. A cycle is the registration of a block soon after the free of one of similar size, and then
 * its own free.
 *
 * This module owns no state and takes no lock. The owner of a history guards it.
 */
#ifndef HOOKS_MALLOC_SIZE_HISTORY_H
#define HOOKS_MALLOC_SIZE_HISTORY_H

#include "base/clock.h"
#include "base/compiler.h"

/* The longest time from a free to the next registration in a cycle. It allows time to fill the block. */
#define CYCLE_NS (2 * SECOND)

enum { MAX_SIZE_RECORDS = 16 };

/* The blocks of about one size. */
struct size_record {
    size_t size; /* That of the last one to be freed, or 0 in an unused record. */
    uint64_t freed_ns;
    uint64_t cycle_began_ns;
    uint64_t restarted_ns;
    uint32_t cycles;      /* How many have come in a row. */
    uint32_t passed_over; /* How many new blocks in a row were `passed_over`. */
};

/* All zeroes is an empty history. */
struct size_history {
    struct size_record records[MAX_SIZE_RECORDS];
};

struct freed_block {
    size_t size;
    uint64_t registered_ns, freed_ns;
    bool was_unparked; /* Its registration is then an old one, which says nothing about this use. */
    /* A parked block would have served in its place, but for the rule on who may take it. */
    bool passed_over;
};

/* Records a free, and returns whether the block is likely to be wanted again soon. */
bool size_history_note_free(struct size_history *history, const struct freed_block *block);
/* Whether that rule has kept parked blocks of this size from the program's messages, time after time. */
bool size_history_shows_other_takers(struct size_history *history, size_t size);
/* Blocks of this size must prove again that they recur. */
void size_history_restart(struct size_history *history, size_t size, uint64_t now_ns);
/* When that last happened, or 0. */
uint64_t size_history_restarted_ns(struct size_history *history, size_t size);
/* A parked block has expired. Forgets its size, unless a similar block was freed in the last `parked_ns`. */
void size_history_note_expiry(struct size_history *history, size_t size, uint64_t parked_ns, uint64_t now_ns);

#endif

/*
 * The rules on whether a freed block may be parked, and on who may take it. hooks/malloc/park.h applies them.
 *
 * This module owns one flag for each thread, and takes no lock. It is for the allocator's hooks and the
 * reaper.
 */
#ifndef HOOKS_MALLOC_PARK_RULES_H
#define HOOKS_MALLOC_PARK_RULES_H

#include "cache/blocks.h"

/*
 * Who may have a parked block. Its pages are resident where a new block's may not be, and it may lie in
 * another thread's heap. So it goes where it is likely to be used for a message and freed again, for as long
 * as that guess does not keep it from the messages themselves.
 */
enum taker { TAKER_ANY, TAKER_REGISTERING_ORIGIN, TAKER_REGISTERING_THREAD };

/* Notes that the calling thread has freed this registered block, and returns who may take it. */
enum taker taker_learn(struct range block);
/* For an allocation by the calling thread. */
bool taker_admits(enum taker taker, uint64_t origin);

bool entries_allow_parking(const struct survey *survey);
bool block_is_large_mapping(struct range block);
bool block_is_cheap_to_zero(struct range block, const struct survey *survey);
bool block_may_be_wasted(struct range block, const struct survey *survey);
bool block_is_worth_another_turn(struct range block, uint32_t idle_turns);
bool block_may_hold_up_heap(struct range block, const struct survey *survey, uint64_t now_ns);
/* The block may not be parked once the parked heap blocks add up to this. */
uint64_t heap_parking_limit(struct range block, const struct survey *survey);
bool heap_has_not_shrunk_since(struct range block, uint64_t since_ns);
/* How many bytes of parked heap blocks under cover need not give way to other allocations. */
uint64_t cached_heap_allowance(void);

#endif

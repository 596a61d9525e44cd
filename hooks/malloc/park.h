/*
 * Parking, which holds a freed block back from the allocator, still registered, for the next allocation that
 * it fits. The block's pages cannot change meanwhile. This module owns the list of parked blocks and the
 * size history. It keeps only extents: `block_policy` decides
 * whether the blocks are really held back.
 *
 * `park_lock` guards both and hooks/malloc/unparked.h, and its holder takes no other lock. These functions
 * also take the table's lock, and park_offer() tries `known_mappings_lock`. They are for program context, the
 * allocator's hooks and the reaper, and not for a signal handler.
 */
#ifndef HOOKS_MALLOC_PARK_H
#define HOOKS_MALLOC_PARK_H

#include "hooks/malloc/policy.h"

enum { MAX_PARKED = 64 };

/* Parks a freed block if that is safe and likely to pay. Returns whether it did. */
bool park_offer(struct range block);
/*
 * Takes out the largest parked block that fits, or returns a range that starts at 0. With `review`, the
 * block's entries are invalidated after a while unless its new owner has used them.
 */
struct range park_take(const struct allocation *allocation, bool review);
/* Call it before a block goes back to the allocator or is resized, since it may once have been unparked. */
void park_forget(struct range block);

/*
 * For the reaper. Ends the parking of each block whose time is up, and of all if the program needs the
 * memory. Returns when to call it next, or NEVER.
 */
uint64_t park_expire(uint64_t now_ns);
/* Gives every parked block back to the allocator. Returns whether there was one. */
bool park_release_all(void);

struct park_counts {
    uint64_t parked, unparked;
};

/* Takes no lock. */
struct park_counts park_counts(void);

#endif

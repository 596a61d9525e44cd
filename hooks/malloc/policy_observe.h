/*
 * The policy for observe mode, in which the allocator must behave as it does without fimrc. Every freed block
 * goes back to the allocator. Parking keeps only its extent, to tell which later allocations it would have
 * served, and this module owns the list of those.
 *
 * `reused_lock` guards the list, and its holder takes no other lock. The operations also take the table's
 * lock and `park_lock`, one at a time, and are for the allocator's hooks and the reaper.
 */
#ifndef HOOKS_MALLOC_POLICY_OBSERVE_H
#define HOOKS_MALLOC_POLICY_OBSERVE_H

#include "hooks/malloc/policy.h"

extern HIDDEN const struct block_policy observe_policy;

/*
 * Whether the range lies in a block that parking would have handed out still registered. It says so only once
 * for each block. Program context.
 */
bool park_would_have_reused(struct range range);

#endif

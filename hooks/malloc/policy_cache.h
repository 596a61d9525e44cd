/*
 * The policy for real registrations. It parks freed blocks, hands them out again, and puts in quarantine
 * those that a peer could still write to.
 *
 * It owns no state. Its operations take the table's lock and `park_lock`, one at a time. They are for the
 * allocator's hooks and the reaper.
 */
#ifndef HOOKS_MALLOC_POLICY_CACHE_H
#define HOOKS_MALLOC_POLICY_CACHE_H

#include "hooks/malloc/policy.h"

extern HIDDEN const struct block_policy cache_policy;

#endif

/*
 * The blocks that parking has handed out again, and what they cost their owners. If one comes back, it may be
 * parked however old its entries are. But it may have gone to a use that needs no registration, so it is
 * reviewed after a while. The program may keep one for good, so both costs are limited:
 *
 * - A block's slack is how much larger it is than was asked for.
 * - A large block is wasted if its owner may never have needed its resident pages.
 *
 * `park_lock` guards the list, and the caller holds it.
 */
#ifndef HOOKS_MALLOC_UNPARKED_H
#define HOOKS_MALLOC_UNPARKED_H

#include "base/range.h"

/* Whether the block may go to an allocation of `size` bytes. */
bool unparked_has_room_for_slack(struct range block, size_t size);
/* `review_ns` may be NEVER. Returns false if the list is full. */
bool unparked_add(struct range block, size_t size, bool may_be_wasted, uint32_t idle_turns,
                  uint64_t review_ns);
/* Returns whether the block was on the list, and if so sets `*idle_turns` to what it was added with. */
bool unparked_remove(struct range block, uint32_t *idle_turns);

/* The program has had to register a new block, so those that it took before have gone to some other use. */
void unparked_suspect_due_by(uint64_t review_ns);
size_t unparked_wasted_bytes(void);
/* False only if the block has no slack and is not wasted. This one needs no lock. */
bool unparked_may_be_charged(struct range block);

uint64_t unparked_next_review_ns(void);
/* Finds one block whose new owner has had time to use it. It is not found again. */
bool unparked_take_due_review(uint64_t now_ns, struct range *block);
void unparked_end_review(struct range block, bool in_use);

#endif

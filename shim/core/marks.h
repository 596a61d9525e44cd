/*
 * The ranges that the program has pinned or excluded through fimrc.h. `marks_lock` guards them. Its holder
 * takes no other lock, and it may be taken under the table's. Program context.
 */
#ifndef SHIM_CORE_MARKS_H
#define SHIM_CORE_MARKS_H

#include "base/range.h"

enum mark { MARK_PINNED, MARK_EXCLUDED };

/* Returns false if there is no room. A range may be marked more than once. */
bool marks_add(enum mark mark, struct range range);
/* Returns false unless exactly this range is marked. */
bool marks_remove(enum mark mark, struct range range);
bool marks_overlap(enum mark mark, struct range range);
bool marks_is_pinned(struct range range);

#endif

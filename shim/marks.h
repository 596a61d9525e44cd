/* The ranges that the program has pinned or excluded through fimrc.h. Program context. */
#ifndef SHIM_MARKS_H
#define SHIM_MARKS_H

#include "cache/sys.h"

enum mark { MARK_PINNED, MARK_EXCLUDED };

/* False if there is no room. A range may be marked more than once. */
bool marks_add(enum mark mark, struct range range);
/* False unless exactly this range is marked. */
bool marks_remove(enum mark mark, struct range range);
bool marks_overlap(enum mark mark, struct range range);
bool marks_pin(struct range range);
void marks_forked(void);

#endif

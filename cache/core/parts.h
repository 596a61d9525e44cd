/*
 * Which entries may serve a request for only a part of their range. Such a request holds more than it asked
 * for, and a held entry cannot be evicted. So the entries of a partition that serve parts never overlap, and
 * however many requests are open, each byte is pinned at most once beyond what they asked for. Their total
 * has a limit too, because neither a release nor a fork can unpin a held entry. Neither rule holds for
 * the entries that a provider's own cache would have used in this way.
 *
 * These functions need the table's lock.
 */
#ifndef CACHE_CORE_PARTS_H
#define CACHE_CORE_PARTS_H

#include "cache/types.h"

/* Whether that limit lets one more entry, with this range, serve parts. */
bool parts_have_room(const struct partition *partition, struct range range);
/*
 * Stops the partition's entries that overlap the range from serving parts, so that another may. Returns false
 * if one of them is held.
 */
bool parts_make_way(const struct partition *partition, struct range range);

#endif

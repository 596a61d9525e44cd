#include "hooks/watch/withdraw.h"

#include "base/syscall.h"
#include "base/userfaultfd.h"
#include "cache/changes.h"
#include "cache/invalidate.h"
#include "hooks/watch/census.h"
#include "hooks/watch/known_mappings.h"
#include "hooks/watch/reader.h"
#include "hooks/watch/watched_ranges.h"

enum { LARGE_ENTRY = 1 << 20 };

static bool unwatch_range(struct range pages, void *fd)
{
    return !range_overlaps(pages, reader_doorbell()) && userfaultfd_unwatch(*(const long *)fd, pages) == 0;
}

static void unwatch_mapping(const struct mapping *mapping, void *fd)
{
    if (mapping->kind != KIND_DEVICE)
        unwatch_range(mapping->range, fd);
}

void withdraw_everywhere(long fd)
{
    if (!watched_ranges_drain(unwatch_range, &fd))
        census_visit(unwatch_mapping, &fd);
}

static bool has_large_entry(struct range pages)
{
    return cache_largest_entry(pages) >= LARGE_ENTRY;
}

static void unwatch_around_large_entries(const struct mapping *mapping, void *fd)
{
    if (mapping->kind == KIND_DEVICE)
        return;
    for (struct range rest = mapping->range; range_size(rest);) {
        struct range part = rest;

        while (range_size(part) > LARGE_ENTRY && has_large_entry(part))
            part.end = (part.start + range_size(part) / 2) & -sys_page_size();
        if (!has_large_entry(part)) {
            cache_invalidate(part, CAUSE_FLUSHED);
            unwatch_range(part, fd);
        }
        rest.start = part.end;
    }
}

void withdraw_except_from_large_entries(long fd)
{
    const uint32_t change = cache_change_begin(EVERYTHING);

    census_visit(unwatch_around_large_entries, &fd);
    watched_ranges_remove(EVERYTHING);
    watched_ranges_note_lost();
    known_mappings_forget(EVERYTHING);
    cache_change_end(change);
}

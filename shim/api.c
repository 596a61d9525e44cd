/* The library's side of fimrc.h. */
#include <fimrc.h>

#include "base/reserve.h"
#include "base/syscall.h"
#include "base/text.h"
#include "cache/cache.h"
#include "cache/invalidate.h"
#include "hooks/malloc/park.h"
#include "shim/collect.h"
#include "shim/config/log.h"
#include "shim/core/marks.h"

#include <fcntl.h>
#include <string.h>

static bool to_range(const void *address, size_t length, struct range *range)
{
    *range = (struct range){(uintptr_t)address, (uintptr_t)address + length};
    return range->start < range->end;
}

static int add_mark(enum mark mark, const void *address, size_t length)
{
    const int saved_errno = errno;
    struct range range;

    if (!to_range(address, length, &range))
        return -EINVAL;
    if (!marks_add(mark, range))
        return -ENOSPC;
    if (cache_is_started() && mark == MARK_PINNED) {
        cache_update_exemptions(range, marks_is_pinned);
    } else if (cache_is_started()) {
        cache_invalidate(range, CAUSE_FLUSHED);
        cache_close_invalid();
    }
    errno = saved_errno;
    return 0;
}

static int remove_mark(enum mark mark, const void *address, size_t length)
{
    const int saved_errno = errno;
    struct range range;

    if (!to_range(address, length, &range))
        return -EINVAL;
    if (!marks_remove(mark, range))
        return -ENOENT;
    if (cache_is_started() && mark == MARK_PINNED)
        cache_update_exemptions(range, marks_is_pinned);
    errno = saved_errno;
    return 0;
}

static int pin(const void *address, size_t length)
{
    return add_mark(MARK_PINNED, address, length);
}

static int unpin(const void *address, size_t length)
{
    return remove_mark(MARK_PINNED, address, length);
}

static int exclude(const void *address, size_t length)
{
    return add_mark(MARK_EXCLUDED, address, length);
}

static int include(const void *address, size_t length)
{
    return remove_mark(MARK_EXCLUDED, address, length);
}

static int invalidate(const void *address, size_t length)
{
    struct range range;

    if (!to_range(address, length, &range))
        return length ? -EINVAL : 0;
    if (cache_is_started())
        cache_invalidate(range, CAUSE_DECLARED);
    return 0;
}

static int flush(void)
{
    const int saved_errno = errno;

    if (cache_is_started()) {
        park_release_all();
        cache_flush_except_exempt();
    }
    errno = saved_errno;
    return 0;
}

static const uint64_t *find_counter(const struct snapshot *snapshot, const char *name)
{
#define TOTAL_NAMED(id, json, ...) {json, offsetof(struct snapshot, totals[TOTAL_##id])},
#define MISS_NAMED(id, json, ...) {"misses." json, offsetof(struct snapshot, misses[MISS_##id])},
#define BYPASS_NAMED(id, json, ...) {"bypasses." json, offsetof(struct snapshot, bypasses[BYPASS_##id])},
    static const struct {
        const char *name;
        size_t offset;
    } counters[] = {TOTALS(TOTAL_NAMED) MISS_REASONS(MISS_NAMED) BYPASS_REASONS(BYPASS_NAMED)};

    if (strncmp(name, "totals.", strlen("totals.")) == 0 && !strchr(name + strlen("totals."), '.'))
        name += strlen("totals.");
    for (size_t i = 0; i < COUNT_OF(counters); i++)
        if (strcmp(name, counters[i].name) == 0)
            return (const uint64_t *)((const char *)snapshot + counters[i].offset);
    return NULL;
}

static int counter(const char *name, uint64_t *value)
{
    if (!name || !value)
        return -EINVAL;

    struct snapshot *snapshot = reserve_memory(sizeof *snapshot); /* Some callers' stacks are too small. */
    if (!snapshot)
        return -ENOMEM;
    snapshot_take(snapshot);

    const uint64_t *found = find_counter(snapshot, name);
    if (found)
        *value = *found;
    unreserve_memory(snapshot, sizeof *snapshot);
    return found ? 0 : -ENOENT;
}

static const char *state_word(const struct region_info *region)
{
    if (!region->valid)
        return "dead";
    return region->exempt ? "pinned" : "live";
}

static int dump_region(int fd, const struct region_info *region)
{
    static const char *const rights[] = {"read", "write", "recv", "send", "remote_read", "remote_write"};
    char line[160];
    struct text text = text_over(line, sizeof line, ESCAPE_TERMINAL);
    const char *separator = "";

    text_add(&text, "%p %zu space=%u holders=%u state=%s rights=", (void *)region->range.start,
             range_size(region->range), region->partition_id, region->references, state_word(region));
    for (size_t i = 0; i < COUNT_OF(rights); i++) {
        if (region->rights >> i & 1) {
            text_add(&text, "%s%s", separator, rights[i]);
            separator = ",";
        }
    }
    text_add(&text, "\n");
    return write_quietly(fd, line, text.length);
}

static int dump(int fd)
{
    struct region_info region;
    int result = SYS(fcntl, fd, F_GETFD) < 0 ? -EBADF : 0;

    for (uint32_t cursor = 0; result == 0 && cache_is_started() && cache_next_region(&cursor, &region);)
        result = dump_region(fd, &region);
    return result;
}

EXPORT const struct fimrc_api *fimrc_get_api(void);

const struct fimrc_api *fimrc_get_api(void)
{
    static const struct fimrc_api api = {
        sizeof api, pin, unpin, exclude, include, invalidate, flush, counter, dump,
    };
    return &api;
}

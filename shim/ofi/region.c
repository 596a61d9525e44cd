#include "shim/ofi/region.h"

#include "base/clock.h"
#include "base/fork.h"
#include "cache/hit.h"
#include "shim/core/observe.h"

#include <string.h>

/* Each entry carries its own table, so a region leads to its entry with no lookup. */
struct region {
    struct fi_ops ops;
    struct fi_ops *provider_ops;
};

_Static_assert(sizeof(struct region) <= sizeof(((struct entry *)0)->front), "a region fits in its entry");

static struct entry *entry_of(const struct fid *fid)
{
    return CONTAINER_OF(fid->ops, struct entry, front);
}

static const struct region *region_of(const struct fid *fid)
{
    return CONTAINER_OF(fid->ops, struct region, ops);
}

static int close_region(struct fid *fid)
{
    return cache_put_inline(entry_of(fid));
}

static int close_region_and_invalid(struct fid *fid)
{
    return cache_put_in_program_close(entry_of(fid));
}

static bool is_ours(const struct fi_ops *ops)
{
    return ops->close == close_region || ops->close == close_region_and_invalid;
}

/* A region that has been bound, enabled, refreshed or given callbacks is no longer like a new one. */
static int stop_reusing(const struct fid *fid, int result)
{
    if (result != -FI_ENOSYS)
        cache_invalidate_held(entry_of(fid), CAUSE_CLOSED);
    return result;
}

static int bind_region(struct fid *fid, struct fid *other, uint64_t flags)
{
    return stop_reusing(fid, region_of(fid)->provider_ops->bind(fid, other, flags));
}

static int control_region(struct fid *fid, int command, void *argument)
{
    const int result = region_of(fid)->provider_ops->control(fid, command, argument);

    return command == FI_GET_RAW_MR ? result : stop_reusing(fid, result);
}

static int set_region_ops(struct fid *fid, const char *name, uint64_t flags, void *ops, void *context)
{
    return stop_reusing(fid, region_of(fid)->provider_ops->ops_set(fid, name, flags, ops, context));
}

bool region_wrap(struct fid_mr *mr, struct entry *entry, enum closer closer)
{
    struct region region = {.provider_ops = mr->fid.ops};

    if (mr->fid.ops->size > sizeof region.ops || is_ours(mr->fid.ops))
        return false;
    memcpy(&region.ops, mr->fid.ops, mr->fid.ops->size);
    region.ops.close = closer == CLOSER_ANY_THREAD ? close_region : close_region_and_invalid;
    REPLACE(region.ops.bind, bind_region);
    REPLACE(region.ops.control, control_region);
    REPLACE(region.ops.ops_set, set_region_ops);
    mr->fid.ops = memcpy(entry->front, &region, sizeof region);
    return true;
}

static int close_uncached(struct fid *fid)
{
    const struct fabric_domain *wrapper = CONTAINER_OF(fid->ops, struct fabric_domain, region_ops);

    if (!provider_depth)
        cache_end_program_close(cache_begin_program_close(&wrapper->domain));
    return wrapper->provider_region_ops->close(fid);
}

/* A domain's regions nearly always have one table, so only the first that is seen is copied. */
void region_wrap_uncached(struct fid_mr *mr, struct fabric_domain *wrapper)
{
    struct fi_ops *ops = mr->fid.ops;
    struct fi_ops *none = NULL;

    if (!is_ours(ops) && atomic_compare_exchange_strong(&wrapper->provider_region_ops, &none, ops)) {
        COPY_TABLE(wrapper->region_ops, ops);
        wrapper->region_ops.table.close = close_uncached;
        wrapper->region_ops_ready = true;
    }
    if (wrapper->region_ops_ready && ops == wrapper->provider_region_ops)
        mr->fid.ops = &wrapper->region_ops.table;
}

void region_unwrap(struct fid_mr *mr, const struct entry *entry)
{
    memcpy(&mr->fid.ops, (const char *)entry->front + offsetof(struct region, provider_ops),
           sizeof(struct fi_ops *));
}

bool region_claim_if_ours(struct fid_mr *mr)
{
    /* It is read once, because the reaper may be putting the provider's table back. */
    const struct fid fid = *(volatile struct fid *)&mr->fid;

    if (likely(!is_ours(fid.ops)))
        return false;
    /* The entry has a reference of the provider's already, so the one that we have just got is given back. */
    if (cache_invalidate_and_get(entry_of(&fid), mr))
        region_of(&fid)->provider_ops->close(&mr->fid);
    return true;
}

int region_close_for_real(const struct partition *partition, struct entry *entry)
{
    struct fid_mr *mr = load_relaxed(entry->handle);

    (void)partition;
    region_unwrap(mr, entry);
    provider_depth++;
    const int result = fi_close(&mr->fid);
    provider_depth--;
    return result;
}

static int close_observed(struct fid *fid)
{
    const bool was_hit = observe_release(fid);
    const uint64_t began_ns = clock_ns();

    provider_depth++;
    const int result = region_of(fid)->provider_ops->close(fid);
    provider_depth--;
    if (was_hit)
        observe_count_close(began_ns);
    return result;
}

/* A provider's cache may give one region to many holders, so these tables are shared and stay for good. */
void region_observe(struct fid_mr *mr)
{
    static INHERITED struct region copies[32];
    static INHERITED _Atomic(struct fi_ops *) keys[COUNT_OF(copies)];
    static INHERITED atomic_bool filled[COUNT_OF(copies)];
    struct fi_ops *ops = mr->fid.ops;

    if (ops->close == close_observed || ops->size > sizeof *ops)
        return;
    for (size_t i = 0; i < COUNT_OF(copies); i++) {
        struct fi_ops *key = NULL;
        if (!keys[i] && atomic_compare_exchange_strong(&keys[i], &key, ops)) {
            memcpy(&copies[i].ops, ops, ops->size);
            copies[i].ops.close = close_observed;
            copies[i].provider_ops = ops;
            filled[i] = true;
        }
        if (keys[i] == ops && filled[i]) {
            mr->fid.ops = &copies[i].ops;
            return;
        }
    }
}

/* The calls that a program makes on a region. */
#include "shim/mr.h"

#include "cache/lease.h"
#include "shim/observe.h"
#include "shim/serve.h"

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
    return lease_return(entry_of(fid));
}

/* A region that has been bound, enabled, refreshed or given callbacks is no longer like a new one. */
static const struct fi_ops *spoil(const struct fid *fid)
{
    cache_condemn(entry_of(fid), CAUSE_CLOSED);
    return region_of(fid)->provider_ops;
}

static int bind_region(struct fid *fid, struct fid *other, uint64_t flags)
{
    return spoil(fid)->bind(fid, other, flags);
}

static int control_region(struct fid *fid, int command, void *argument)
{
    return (command == FI_GET_RAW_MR ? region_of(fid)->provider_ops : spoil(fid))
        ->control(fid, command, argument);
}

static int set_region_ops(struct fid *fid, const char *name, uint64_t flags, void *ops, void *context)
{
    return spoil(fid)->ops_set(fid, name, flags, ops, context);
}

bool region_wrap(struct fid_mr *mr, struct entry *entry)
{
    struct region region = {.provider_ops = mr->fid.ops};

    if (mr->fid.ops->size > sizeof region.ops || mr->fid.ops->close == close_region)
        return false;
    memcpy(&region.ops, mr->fid.ops, mr->fid.ops->size);
    region.ops.close = close_region;
    region.ops.bind = region.ops.bind ? bind_region : NULL;
    region.ops.control = region.ops.control ? control_region : NULL;
    region.ops.ops_set = region.ops.ops_set ? set_region_ops : NULL;
    mr->fid.ops = memcpy(entry->front, &region, sizeof region);
    return true;
}

void region_unwrap(struct fid_mr *mr, const struct entry *entry)
{
    memcpy(&mr->fid.ops, (const char *)entry->front + offsetof(struct region, provider_ops),
           sizeof(struct fi_ops *));
}

bool region_claim_if_ours(struct fid_mr *mr)
{
    const struct fid fid =
        *(volatile struct fid *)&mr->fid; /* the reaper may be putting the provider's table back */

    if (likely(fid.ops->close != close_region))
        return false;
    if (cache_seize(entry_of(&fid), mr))
        region_of(&fid)->provider_ops->close(
            &mr->fid); /* the entry has a reference, which now serves for this one */
    return true;
}

int region_close_for_real(const struct space *space, struct entry *entry)
{
    struct fid_mr *mr = peek(entry->handle);

    (void)space;
    region_unwrap(mr, entry);
    provider_depth++;
    const int result = fi_close(&mr->fid);
    provider_depth--;
    return result;
}

static int close_observed(struct fid *fid)
{
    observe_release(fid);
    provider_depth++;
    const int result = region_of(fid)->provider_ops->close(fid);
    provider_depth--;
    return result;
}

/* The provider's own cache may give one region to many holders, so these tables are shared and stay for good.
 */
void region_observe(struct fid_mr *mr)
{
    static struct region tables[32];
    static _Atomic(struct fi_ops *) keys[COUNT_OF(tables)];
    static atomic_bool filled[COUNT_OF(tables)];
    struct fi_ops *ops = mr->fid.ops;

    for (size_t i = 0; i < COUNT_OF(tables) && ops->close != close_observed && ops->size <= sizeof *ops;
         i++) {
        struct fi_ops *key = NULL;
        if (!keys[i] && atomic_compare_exchange_strong(&keys[i], &key, ops)) {
            memcpy(&tables[i].ops, ops, ops->size);
            tables[i].ops.close = close_observed;
            tables[i].provider_ops = ops;
            filled[i] = true;
        }
        if (keys[i] == ops && filled[i]) {
            mr->fid.ops = &tables[i].ops;
            return;
        }
    }
}

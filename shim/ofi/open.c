/*
 * The fi_open interposer, through which we see a program import a memory monitor of its own. It is exported
 * under a version that is not the default one, so it never captures another library's function of that name.
 *
 * It owns no state, and takes the loader's lock. Nothing in fimrc refers to it, so it has no header.
 */
#include "shim/config/options.h"
#include "shim/core/libraries.h"
#include "shim/core/runtime.h"
#include "shim/ofi/import.h"
#include "shim/ofi/wrapper.h"

#include <errno.h>
#include <stdlib.h>

/* What fi_open gives for "mr_cache". */
struct cache_object {
    ROOMY(struct fi_ops) ops;
    struct fi_ops *libfabrics_ops;
    open_function *libfabric;
};

static int close_cache(struct fid *fid)
{
    struct cache_object *object = CONTAINER_OF(fid->ops, struct cache_object, ops);

    fid->ops = object->libfabrics_ops;
    free(object);
    return fi_close(fid);
}

static int bind_cache(struct fid *fid, struct fid *other, uint64_t flags)
{
    const struct cache_object *object = CONTAINER_OF(fid->ops, struct cache_object, ops);
    struct fid_mem_monitor *monitor = CONTAINER_OF(other, struct fid_mem_monitor, fid);
    const bool well_formed = !flags && other->fclass == FI_CLASS_MEM_MONITOR &&
                             monitor->export_ops->size >= sizeof *monitor->export_ops;
    const int saved_errno = errno;
    int result = 0;

    const bool handled = well_formed && import_for_guest(object->libfabric, monitor, &result);
    errno = saved_errno;
    if (handled)
        return result;
    return object->libfabrics_ops->bind(fid, other, flags);
}

static void wrap_cache(struct fid *fid, open_function *libfabric)
{
    if (!runtime_enabled() || options.mode == MODE_OBSERVE || options.monitor == MONITOR_NO)
        return;

    struct cache_object *object = calloc(1, sizeof *object);
    if (!object)
        return;
    object->libfabric = libfabric;
    object->libfabrics_ops = fid->ops;
    COPY_TABLE(object->ops, fid->ops);
    object->ops.table.close = close_cache;
    object->ops.table.bind = bind_cache;
    fid->ops = &object->ops.table;
}

EXPORT open_function hook_fi_open;
__asm__(".symver hook_fi_open,fi_open@FABRIC_1.5");

int hook_fi_open(uint32_t version, const char *name, void *attr, size_t attr_size, uint64_t flags,
                 struct fid **fid, void *context)
{
    int saved_errno = errno;
    open_function *next = library_next("fi_open", "libfabric.so.1", CALLER);

    if (!next)
        return -ENOSYS;
    errno = saved_errno;
    const int result = next(version, name, attr, attr_size, flags, fid, context);
    saved_errno = errno;
    if (result == 0 && strcasecmp(name, "mr_cache") == 0)
        wrap_cache(*fid, next);
    errno = saved_errno;
    return result;
}

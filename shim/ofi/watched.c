#include "shim/ofi/watched.h"

#include "shim/core/revoke.h"

#include <errno.h>
#include <stdlib.h>

struct watched *watched_create(struct fid *object, const struct trouble_scope *scope)
{
    const int saved_errno = errno;
    struct watched *watched = calloc(1, sizeof *watched);

    if (watched) {
        watched->object = object;
        watched->scope = *scope;
        watched->provider_fid_ops = object->ops;
        COPY_TABLE(watched->fid_ops, object->ops);
        watched->fid_ops.table.close = watched_close;
        object->ops = &watched->fid_ops.table;
    } else if (scope->cached) {
        domain_stop_caching(scope->cached, "there was no memory to watch for cancels and errors");
    }
    errno = saved_errno;
    return watched;
}

int watched_close(struct fid *object)
{
    struct watched *watched = watched_of(object);
    const bool owns_record = object == watched->object;
    const int result = watched->provider_fid_ops->close(object);

    if (result == 0 && owns_record)
        free(watched);
    return result;
}

void watched_report(const struct watched *watched, enum cause cause, const void *caller)
{
    /* The provider may hold the lock that a region's close needs. */
    if (scope_called_by_program(&watched->scope, caller))
        revoke_on_trouble(watched->scope.cached, cause);
}

/*
 * The next definitions of libibverbs' functions. A process may have several copies of that library, as when a
 * Python wheel bundles its own, and a device's calls go to the copy that its driver uses. The first request
 * for each enters the loader, so the reaper must never make it. Program context.
 */
#ifndef SHIM_VERBS_NEXT_H
#define SHIM_VERBS_NEXT_H

#include "base/compiler.h"

struct ibv_context;

enum verbs_function {
    REG,
    REG_IOVA,
    REG_IOVA2,
    REG_DMABUF,
    REREG,
    DEREG,
    DEALLOC_PD,
    UNIMPORT_PD,
    CLOSE_DEVICE,
    QUERY_DEVICE,
    CREATE_CQ,
    CREATE_QP,
    CREATE_SRQ,
    VERBS_FUNCTION_COUNT
};

/* Returns NULL if there is none. The context may be NULL. It leaves errno alone. */
void *verbs_next(enum verbs_function function, const struct ibv_context *context);

#define NEXT(function, name, context) ((__typeof__(name) *)verbs_next(function, context))
#define CONTEXT_OF(object) ((object) ? (object)->context : NULL)

#endif

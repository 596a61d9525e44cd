/*
 * The next definitions of libibverbs' functions. The first request for each enters the loader, so the reaper
 * must never make it. Program context.
 */
#ifndef SHIM_VERBS_NEXT_H
#define SHIM_VERBS_NEXT_H

#include "base/compiler.h"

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

/* Returns NULL if there is none. It leaves errno alone. */
void *verbs_next(enum verbs_function function, const void *caller);

#define NEXT(function, name) ((__typeof__(name) *)verbs_next(function, CALLER))

#endif

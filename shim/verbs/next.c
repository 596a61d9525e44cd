#include "shim/verbs/next.h"

#include "base/atomics.h"
#include "base/fork.h"
#include "shim/core/libraries.h"

#include <errno.h>

static const char *const names[VERBS_FUNCTION_COUNT] = {
    [REG] = "ibv_reg_mr",
    [REG_IOVA] = "ibv_reg_mr_iova",
    [REG_IOVA2] = "ibv_reg_mr_iova2",
    [REG_DMABUF] = "ibv_reg_dmabuf_mr",
    [REREG] = "ibv_rereg_mr",
    [DEREG] = "ibv_dereg_mr",
    [DEALLOC_PD] = "ibv_dealloc_pd",
    [UNIMPORT_PD] = "ibv_unimport_pd",
    [CLOSE_DEVICE] = "ibv_close_device",
    [QUERY_DEVICE] = "ibv_query_device",
    [CREATE_CQ] = "ibv_create_cq",
    [CREATE_QP] = "ibv_create_qp",
    [CREATE_SRQ] = "ibv_create_srq",
};

static INHERITED _Atomic(void *) functions[VERBS_FUNCTION_COUNT];

/* The library is held for good, so that the answer can be kept. */
void *verbs_next(enum verbs_function function, const void *caller)
{
    if (unlikely(!functions[function])) {
        const int saved_errno = errno;
        void *found = library_next(names[function], "libibverbs.so.1", caller);

        if (found)
            library_hold(found);
        functions[function] = found;
        errno = saved_errno;
    }
    return functions[function];
}

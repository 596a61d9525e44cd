#include "shim/verbs/next.h"

#include "base/atomics.h"
#include "base/fork.h"
#include "shim/core/libraries.h"

#include <errno.h>
#include <infiniband/verbs.h>

enum { MOST_DRIVERS = 32 };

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

struct driver {
    _Atomic(const void *) code; /* Any of its functions. It is NULL in a free slot. */
    _Atomic(void *) functions[VERBS_FUNCTION_COUNT];
};

static INHERITED struct driver drivers[MOST_DRIVERS], unknown_driver;

static struct driver *driver_of(const struct ibv_context *context)
{
    const void *const code = context ? (const void *)context->ops.poll_cq : NULL;

    for (struct driver *driver = drivers; code && driver < drivers + MOST_DRIVERS; driver++) {
        const void *known = load_relaxed(driver->code);

        if (!known && atomic_compare_exchange_strong(&driver->code, &known, code))
            return driver;
        if (known == code)
            return driver;
    }
    return &unknown_driver;
}

/* Another preload, such as a profiler, defines only the functions that it intercepts. */
static bool is_in_libibverbs(const void *function)
{
    const void *const telltale = library_symbol(function, "ibv_get_sysfs_path");

    return range_contains(library_extent(function), (uintptr_t)telltale);
}

/* The libraries are held for good, so that the answer can be kept. */
static NOINLINE void *look_up(const char *name, const void *driver_code)
{
    const int saved_errno = errno;
    void *found = library_next(name, "libibverbs.so.1", driver_code);
    void *drivers_own = library_symbol(driver_code, name);

    if (is_in_libibverbs(found) && is_in_libibverbs(drivers_own))
        found = drivers_own;
    library_hold(driver_code);
    library_hold(found);
    errno = saved_errno;
    return found;
}

void *verbs_next(enum verbs_function function, const struct ibv_context *context)
{
    struct driver *const driver = driver_of(context);

    if (unlikely(!driver->functions[function]))
        driver->functions[function] = look_up(names[function], driver->code);
    return driver->functions[function];
}

/*
 * The way in. fi_mr_reg and fi_close are inline calls through tables, so fimrc exports fi_fabric and points
 * the objects that come back at tables of its own. The providers' tables are shared and never written to.
 */
#include "base/text.h"
#include "hooks/watch/selftest.h"
#include "shim/core/libraries.h"
#include "shim/core/runtime.h"
#include "shim/core/stats.h"
#include "shim/ofi/adopt.h"
#include "shim/ofi/binding.h"
#include "shim/ofi/domain.h"
#include "shim/ofi/wrapper.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>

struct fabric {
    ROOMY(struct fi_ops_fabric) ops;
    struct fi_ops_fabric *provider_ops;
    ROOMY(struct fi_ops) fid_ops;
    struct fi_ops *provider_fid_ops;
    struct fabric_facts facts;
    void *library;          /* It keeps libfabric loaded, since the reaper may call it at any time. */
    _Atomic uint32_t opens; /* psm gives one fabric to every caller. */
};

/* A provider opens its inner domains while the outer call is on the stack. */
struct outer_domain {
    const struct provider_rule *rule;
    bool maps_keys; /* It is rxm with FI_ATOMIC, which refuses two open regions with one key. */
};

static __thread const struct outer_domain *outer_domain;
static __thread uint32_t opening_fabric;

/*
 * One layer is cached: the one that pins. That is the core under a utility provider, but the outer domain
 * where a provider has inner ones for its own use, as EFA has shm and tcp has sub-domains.
 */
static void choose_layer(struct fid_fabric *fid, const struct fi_info *info, struct fid_domain *domain,
                         const void *caller)
{
    struct fabric_facts facts = CONTAINER_OF(fid->ops, struct fabric, ops)->facts;
    const struct provider_rule *rule = facts.rule;
    const int saved_errno = errno;

    if (rule->layered || !info)
        return;
    facts.api_version =
        fid->api_version; /* libfabric sets it only after a hook provider has seen the fabric. */
    if (outer_domain) {
        if (outer_domain->rule->layered)
            domain_wrap(domain, info, &facts, outer_domain->maps_keys);
    } else if (!library_is_libfabric(caller)) {
        domain_wrap(domain, info, &facts, false);
    } else if (rule->pins) {
        domain_wrap(domain, info, &facts, true); /* It lies under a layer that we did not see. */
    }
    errno = saved_errno;
}

/* `flags` is NULL for fi_domain, and is given for fi_domain2. */
static int open_either(struct fid_fabric *fid, struct fi_info *info, struct fid_domain **domain,
                       const uint64_t *flags, void *context, const void *caller)
{
    const struct fabric *fabric = CONTAINER_OF(fid->ops, struct fabric, ops);
    const struct outer_domain *const enclosing = outer_domain;
    struct outer_domain self = {.rule = fabric->facts.rule, .maps_keys = info && (info->caps & FI_ATOMIC)};

    if (enclosing) {
        self.maps_keys |= enclosing->maps_keys;
        if (!enclosing->rule->layered)
            self.rule = enclosing->rule;
    }
    outer_domain = &self;
    const int result = flags ? fabric->provider_ops->domain2(fid, info, domain, *flags, context)
                             : fabric->provider_ops->domain(fid, info, domain, context);
    outer_domain = enclosing;
    if (result == 0)
        choose_layer(fid, info, *domain, caller);
    return result;
}

static int open_domain(struct fid_fabric *fid, struct fi_info *info, struct fid_domain **domain,
                       void *context)
{
    return open_either(fid, info, domain, NULL, context, __builtin_return_address(0));
}

static int open_domain2(struct fid_fabric *fid, struct fi_info *info, struct fid_domain **domain,
                        uint64_t flags, void *context)
{
    return open_either(fid, info, domain, &flags, context, __builtin_return_address(0));
}

static int close_fabric(struct fid *fid)
{
    struct fabric *fabric = CONTAINER_OF(fid->ops, struct fabric, fid_ops);
    const int result = fabric->provider_fid_ops->close(fid);

    if (result == 0 && --fabric->opens == 0) {
        if (fabric->library)
            dlclose(fabric->library);
        free(fabric);
    }
    return result;
}

static void note_libfabric(struct fabric *fabric, const void *inside)
{
    fabric->library = library_hold(inside);

    uint32_t (*version)(void) = dlsym(fabric->library ? fabric->library : RTLD_DEFAULT, "fi_version");
    if (!version)
        version = library_next("fi_version", "libfabric.so.1", inside);
    if (!version)
        return;
    fabric->facts.libfabric_version = version();
    stats_set_libfabric(fabric->facts.libfabric_version);
}

static void wrap_fabric(struct fid_fabric *fid, const char *provider, const void *inside)
{
    if (fid->fid.ops->close == close_fabric) {
        CONTAINER_OF(fid->fid.ops, struct fabric, fid_ops)->opens++;
        return;
    }

    struct fabric *fabric = runtime_enabled() ? calloc(1, sizeof *fabric) : NULL;
    if (!fabric)
        return;
    runtime_start();
    note_libfabric(fabric, inside);
    fabric->facts.rule = provider_rule(provider);
    text_copy(fabric->facts.provider, sizeof fabric->facts.provider, provider_top_name(provider));
    fabric->opens = 1;
    fabric->provider_ops = fid->ops;
    fabric->provider_fid_ops = fid->fid.ops;
    COPY_TABLE(fabric->ops, fid->ops);
    COPY_TABLE(fabric->fid_ops, fid->fid.ops);
    if (fabric->ops.table.domain)
        fabric->ops.table.domain = open_domain;
    if (fabric->ops.table.domain2)
        fabric->ops.table.domain2 = open_domain2;
    fabric->fid_ops.table.close = close_fabric;
    fid->ops = &fabric->ops.table;
    fid->fid.ops = &fabric->fid_ops.table;
}

EXPORT adopt_function fimrc_adopt_fabric;

void fimrc_adopt_fabric(struct fid_fabric *fabric, const char *provider, uint32_t version, const void *inside)
{
    const int saved_errno = errno;

    if (opening_fabric) /* fi_fabric is about to wrap it */
        return;
    wrap_fabric(fabric, provider, inside);
    if (fabric->fid.ops->close == close_fabric) {
        /* The provider's version stands in, since a libfabric that is linked statically cannot be asked. */
        CONTAINER_OF(fabric->fid.ops, struct fabric, fid_ops)->facts.libfabric_version = version;
        if (binding_skips_us(inside))
            selftest_distrust();
    }
    errno = saved_errno;
}

/* The definition is looked up each time, since libfabric may have been unloaded and loaded elsewhere. */
EXPORT int fi_fabric(struct fi_fabric_attr *attr, struct fid_fabric **fabric, void *context)
{
    int saved_errno = errno;
    __typeof__(fi_fabric) *next = library_next("fi_fabric", "libfabric.so.1", __builtin_return_address(0));

    if (!next)
        return -ENOSYS;
    errno = saved_errno;
    opening_fabric++;
    const int result = next(attr, fabric, context);
    opening_fabric--;
    saved_errno = errno;
    if (result == 0)
        wrap_fabric(*fabric, attr->prov_name, (const void *)next);
    errno = saved_errno;
    return result;
}

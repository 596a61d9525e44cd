/*
 * The way in. fi_mr_reg and fi_close are inline calls through tables, so fimrc exports fi_fabric and points
 * the objects that come back at tables of its own. The providers' tables are shared and never written to.
 */
#include "base/program_threads.h"
#include "base/text.h"
#include "cache/subscriptions.h"
#include "hooks/mmap/reclaim.h"
#include "hooks/watch/selftest.h"
#include "shim/core/libraries.h"
#include "shim/core/runtime.h"
#include "shim/core/stats.h"
#include "shim/ofi/adopt.h"
#include "shim/ofi/binding.h"
#include "shim/ofi/domain.h"
#include "shim/ofi/monitor.h"
#include "shim/ofi/queues.h"
#include "shim/ofi/trouble.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>

struct fabric {
    ROOMY(struct fi_ops_fabric) ops;
    struct fi_ops_fabric *provider_ops;
    ROOMY(struct fi_ops) fid_ops;
    struct fi_ops *provider_fid_ops;
    char provider[32];
    uint32_t libfabric_version;
    void *library;          /* It keeps libfabric loaded, since the reaper may call it at any time. */
    _Atomic uint32_t opens; /* psm gives one fabric to every caller. */
};

/* A domain that is being opened. A provider opens its inner domains while the outer call is on the stack. */
struct opening {
    bool layered;   /* This domain, and each one outside it, registers on the one inside. */
    bool maps_keys; /* It is rxm with FI_ATOMIC, which refuses two open regions with one key. */
    struct domain *core;
    uint32_t core_count;
    struct opening *outer;
};

static __thread struct opening *opening_domain;
static __thread uint32_t opening_fabric;

/*
 * One layer is cached: the one that pins. That is the core under a utility provider, but the outer domain
 * where a provider has inner ones for its own use, as EFA has shm and tcp has sub-domains.
 */
static void wrap_if_cached_layer(struct fid_domain *domain, const struct fi_info *info,
                                 struct domain_facts *facts, struct opening *self, const void *caller)
{
    if (self->outer) {
        if (!self->outer->layered)
            return;
        facts->layer = SEEN_LAYER;
        facts->maps_keys = self->outer->maps_keys;
    } else if (library_is_libfabric(caller)) {
        if (!facts->rule->pins)
            return;
        facts->layer = UNSEEN_LAYER;
        facts->maps_keys = true;
    }
    self->core = domain_wrap(domain, info, facts);
    self->core_count = self->core != NULL;
}

static void finish_opening(struct fid_domain *domain, const struct fi_info *info, struct domain_facts *facts,
                           struct opening *self, const void *caller)
{
    const int saved_errno = errno;

    if (library_is_libfabric(domain->fid.ops))
        reclaim_add_provider(library_extent(domain->fid.ops));
    if (!facts->rule->layered)
        wrap_if_cached_layer(domain, info, facts, self, caller);
    if (self->outer && self->core_count) {
        self->outer->core = self->core;
        self->outer->core_count += self->core_count;
    } else if (self->core_count == 1 && (self->core->caching || self->core->guarded) &&
               facts->layer != UNSEEN_LAYER) {
        /* FI_ATOMIC matters only where the reaper would otherwise enter the provider. */
        const bool atomics_unsafe =
            facts->rule->atomics_unsafe && self->core->rules.closer == CLOSER_ANY_THREAD;

        trouble_watch_domain(domain, self->core, atomics_unsafe, facts->rule->layered, caller);
    }
    /* Where trouble cannot be seen, it must be assumed. */
    if (!self->outer && self->core && self->core->guarded && !self->core->keeps_remote_keys)
        subscriptions_forbid_parking();
    errno = saved_errno;
}

/* `flags` is NULL for fi_domain, and is given for fi_domain2. */
static int forward_open(struct fid_fabric *fid, struct fi_info *info, struct fid_domain **domain,
                        const uint64_t *flags, void *context)
{
    const struct fi_ops_fabric *provider = CONTAINER_OF(fid->ops, struct fabric, ops)->provider_ops;

    if (flags)
        return provider->domain2(fid, info, domain, *flags, context);
    return provider->domain(fid, info, domain, context);
}

static int open_either(struct fid_fabric *fid, struct fi_info *info, struct fid_domain **domain,
                       const uint64_t *flags, void *context, const void *caller)
{
    const struct fabric *fabric = CONTAINER_OF(fid->ops, struct fabric, ops);

    if (!info)
        return forward_open(fid, info, domain, flags, context);

    const int saved_errno = errno;
    struct domain_facts facts = {
        .provider = fabric->provider,
        .rule = provider_rule(fabric->provider, fabric->libfabric_version, info),
        .library = fabric->library,
        .libfabric_version = fabric->libfabric_version,
        .api_version = fid->api_version,
    };
    struct opening self = {
        .layered = facts.rule->layered, .maps_keys = info->caps & FI_ATOMIC, .outer = opening_domain};

    if (self.outer) {
        self.layered &= self.outer->layered;
        self.maps_keys |= self.outer->maps_keys;
    }
    monitor_prepare(&facts);
    errno = saved_errno;
    opening_domain = &self;
    const int result = forward_open(fid, info, domain, flags, context);
    opening_domain = self.outer;
    if (result == 0)
        finish_opening(*domain, info, &facts, &self, caller);
    return result;
}

/* An event queue belongs to no domain, so its errors revoke the keys of all. */
static int open_eq(struct fid_fabric *fid, struct fi_eq_attr *attr, struct fid_eq **eq, void *context)
{
    const struct fi_ops_fabric *provider = CONTAINER_OF(fid->ops, struct fabric, ops)->provider_ops;
    const int result = provider->eq_open(fid, attr, eq, context);
    const void *caller = CALLER;

    if (result != 0 || library_is_libfabric(caller))
        return result;

    const struct trouble_scope scope = {.provider = library_extent(provider)};
    if (scope_called_by_program(&scope, caller))
        watch_eq(*eq, &scope);
    return result;
}

static int open_domain(struct fid_fabric *fid, struct fi_info *info, struct fid_domain **domain,
                       void *context)
{
    return open_either(fid, info, domain, NULL, context, CALLER);
}

static int open_domain2(struct fid_fabric *fid, struct fi_info *info, struct fid_domain **domain,
                        uint64_t flags, void *context)
{
    return open_either(fid, info, domain, &flags, context, CALLER);
}

static int close_fabric(struct fid *fid)
{
    struct fabric *fabric = CONTAINER_OF(fid->ops, struct fabric, fid_ops);
    const int result = fabric->provider_fid_ops->close(fid);

    if (result == 0 && --fabric->opens == 0) {
        program_threads_remove_fabric();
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
    fabric->libfabric_version = version();
    stats_set_libfabric(fabric->libfabric_version);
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
    program_threads_add_fabric();
    runtime_start();
    note_libfabric(fabric, inside);
    text_copy(fabric->provider, sizeof fabric->provider, provider_top_name(provider));
    fabric->opens = 1;
    fabric->provider_ops = fid->ops;
    fabric->provider_fid_ops = fid->fid.ops;
    COPY_TABLE(fabric->ops, fid->ops);
    COPY_TABLE(fabric->fid_ops, fid->fid.ops);
    REPLACE(fabric->ops.table.domain, open_domain);
    REPLACE(fabric->ops.table.domain2, open_domain2);
    REPLACE(fabric->ops.table.eq_open, open_eq);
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
        CONTAINER_OF(fabric->fid.ops, struct fabric, fid_ops)->libfabric_version = version;
        if (binding_skips_us(inside))
            selftest_distrust();
    }
    errno = saved_errno;
}

/* The definition is looked up each time, since libfabric may have been unloaded and loaded elsewhere. */
EXPORT int fi_fabric(struct fi_fabric_attr *attr, struct fid_fabric **fabric, void *context)
{
    int saved_errno = errno;
    __typeof__(fi_fabric) *next = library_next("fi_fabric", "libfabric.so.1", CALLER);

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

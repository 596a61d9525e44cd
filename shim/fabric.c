/*
 * The way in. fi_mr_reg and fi_close are inline calls through tables, so fimrc exports fi_fabric and points
 * the objects that come back at tables of its own. The providers' tables are shared and never written to.
 */
#include "hooks/hooks.h"
#include "shim/adopt.h"
#include "shim/binding.h"
#include "shim/libraries.h"
#include "shim/mr.h"
#include "shim/options.h"
#include "shim/providers.h"
#include "shim/runtime.h"
#include "shim/serve.h"
#include "shim/stats.h"
#include "shim/text.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>

#define BIND_REG_MR (UINT64_C(1) << 59) /* FI_REG_MR, which later headers deprecate */
enum { MR_BASIC = 1 };                  /* FI_MR_BASIC, likewise */

struct fabric {
    ROOMY(struct fi_ops_fabric) ops;
    struct fi_ops_fabric *provider_ops;
    ROOMY(struct fi_ops) fid_ops;
    struct fi_ops *provider_fid_ops;
    const struct provider_rule *rule;
    char provider[32];
    void *library; /* keeps libfabric loaded, since the reaper may call it at any time */
    uint32_t libfabric_version;
    _Atomic uint32_t opens; /* psm gives one fabric to every caller */
};

/* A provider opens its inner domains while the outer call is on the stack. */
struct outer_domain {
    const struct provider_rule *rule;
    bool maps_keys; /* rxm with FI_ATOMIC, which refuses two open regions with one key */
};

static __thread const struct outer_domain *outer_domain;
static __thread uint32_t opening_fabric;

static int close_domain(struct fid *fid)
{
    struct fabric_domain *wrapper = CONTAINER_OF(fid->ops, struct fabric_domain, fid_ops);

    domain_drain(&wrapper->domain);
    provider_depth++;
    const int result = wrapper->provider_fid_ops->close(fid);
    provider_depth--;
    if (result == 0 && domain_close(&wrapper->domain))
        free(wrapper);
    return result;
}

static int bind_domain(struct fid *fid, struct fid *other, uint64_t flags)
{
    struct fabric_domain *wrapper = CONTAINER_OF(fid->ops, struct fabric_domain, fid_ops);
    const int result = wrapper->provider_fid_ops->bind(fid, other, flags);

    if (result == 0 && (flags & BIND_REG_MR))
        domain_stop_caching(&wrapper->domain, "registrations complete on an event queue (FI_REG_MR)");
    return result;
}

static struct reuse_rules reuse_rules(const struct provider_rule *rule, const struct fi_info *info,
                                      bool maps_keys)
{
    const int mode = info->domain_attr ? info->domain_attr->mr_mode : 0;
    const bool provider_keys = mode & (MR_BASIC | FI_MR_PROV_KEY),
               addresses = mode & (MR_BASIC | FI_MR_VIRT_ADDR);

    return (struct reuse_rules){
        .widest_fit = !provider_keys || (mode & FI_MR_RAW) ? FIT_EXACT
                      : addresses                          ? FIT_COVER
                                                           : FIT_SAME_START,
        .pins = rule->pins,
        .program_keys = !provider_keys,
        .exclusive = maps_keys || (info->caps & FI_RMA_EVENT),
        .exact_rights = mode & FI_MR_RAW,
        .remote_rights = RIGHTS_REMOTE | (rule->lends_to_peers ? RIGHT_SEND | RIGHT_WRITE : 0),
        .close = region_close_for_real,
    };
}

static void note_own_cache(struct fabric_domain *wrapper, const struct fabric *fabric,
                           const struct fi_info *info)
{
    const bool on = provider_caches(fabric->rule, info, fabric->libfabric_version);
    const bool widens = fabric->rule->own_cache == OWN_CACHE_WIDENS;
    const bool taken_on_trust = on && widens && options.mode == MODE_OBSERVE; /* which may change no call */

    wrapper->takes_nocache = on || widens;
    wrapper->cache_unconfirmed = widens;
    wrapper->tag_mask = taken_on_trust ? 0 : UINTPTR_MAX;
    domain_set_own_cache(&wrapper->domain, on, taken_on_trust);
}

static void wrap_domain(struct fid_fabric *fid, const struct fi_info *info, struct fid_domain *domain,
                        bool maps_keys)
{
    const struct fabric *fabric = CONTAINER_OF(fid->ops, struct fabric, ops);
    const struct fi_domain_attr *attr = info->domain_attr;
    struct fabric_domain *wrapper =
        domain->mr && domain->fid.ops->close != close_domain ? calloc(1, sizeof *wrapper) : NULL;

    if (!wrapper)
        return;
    wrapper->domain.rules = reuse_rules(fabric->rule, info, maps_keys);
    wrapper->domain.object = domain;
    wrapper->key_mask = wrapper->domain.rules.program_keys ? UINT64_MAX : 0;
    wrapper->api_version = fid->api_version;
    wrapper->has_hmem = info->caps & FI_HMEM;
    runtime_start();
    domain_open(&wrapper->domain, fabric->provider, attr && attr->name ? attr->name : "",
                provider_refusal(fabric->rule, info));
    note_own_cache(wrapper, fabric, info);
    if (wrapper->domain.caching && fabric->rule->pins && attr)
        limits_note_device(attr->mr_cnt);

    mr_install(wrapper, domain);
    wrapper->provider_fid_ops = domain->fid.ops;
    COPY_TABLE(wrapper->fid_ops, domain->fid.ops);
    wrapper->fid_ops.table.close = close_domain;
    wrapper->fid_ops.table.bind = domain->fid.ops->bind ? bind_domain : NULL;
    domain->fid.ops = &wrapper->fid_ops.table;
}

/*
 * One layer is cached: the one that pins. That is the core under a utility provider, but the outer domain
 * where a provider has inner ones for its own use, as EFA has shm and tcp has sub-domains.
 */
static void choose_layer(struct fid_fabric *fid, const struct fi_info *info, struct fid_domain *domain,
                         const void *caller)
{
    const struct provider_rule *rule = CONTAINER_OF(fid->ops, struct fabric, ops)->rule;
    const int saved_errno = errno;

    if (rule->layered || !info)
        return;
    if (outer_domain) {
        if (outer_domain->rule->layered)
            wrap_domain(fid, info, domain, outer_domain->maps_keys);
    } else if (!library_is_libfabric(caller)) {
        wrap_domain(fid, info, domain, false);
    } else if (rule->pins) {
        wrap_domain(fid, info, domain, true); /* under a layer that we did not see */
    }
    errno = saved_errno;
}

static int open_either(struct fid_fabric *fid, struct fi_info *info, struct fid_domain **domain,
                       const uint64_t *flags, void *context, const void *caller)
{
    const struct fabric *fabric = CONTAINER_OF(fid->ops, struct fabric, ops);
    const struct outer_domain *const enclosing = outer_domain;
    const struct outer_domain self = {enclosing && !enclosing->rule->layered ? enclosing->rule : fabric->rule,
                                      (enclosing && enclosing->maps_keys) ||
                                          (info && (info->caps & FI_ATOMIC))};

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
    if (!version && !(version = library_next("fi_version", "libfabric.so.1", inside)))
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
    runtime_start();
    note_libfabric(fabric, inside);
    fabric->rule = provider_rule(provider);
    text_copy(fabric->provider, sizeof fabric->provider, provider_top_name(provider));
    fabric->opens = 1;
    fabric->provider_ops = fid->ops;
    fabric->provider_fid_ops = fid->fid.ops;
    COPY_TABLE(fabric->ops, fid->ops);
    COPY_TABLE(fabric->fid_ops, fid->fid.ops);
    fabric->ops.table.domain = fabric->ops.table.domain ? open_domain : NULL;
    fabric->ops.table.domain2 = fabric->ops.table.domain2 ? open_domain2 : NULL;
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
        /* The provider's own, since a libfabric that is linked statically cannot be asked. */
        CONTAINER_OF(fabric->fid.ops, struct fabric, fid_ops)->libfabric_version = version;
        if (binding_skips_us(inside))
            hooks_distrust();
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

#include "shim/ofi/domain.h"

#include "shim/core/limits.h"
#include "shim/core/path.h"
#include "shim/core/runtime.h"
#include "shim/ofi/hit_asm.h"
#include "shim/ofi/mr.h"
#include "shim/ofi/region.h"
#include "shim/ofi/wrapper.h"

#include <stdlib.h>

/* Later headers deprecate FI_REG_MR and FI_MR_BASIC. */
#define BIND_REG_MR (UINT64_C(1) << 59)
enum { MR_BASIC = 1 };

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

static bool provider_chooses_keys(int mr_mode)
{
    return mr_mode & (MR_BASIC | FI_MR_PROV_KEY);
}

static enum fit widest_fit(int mr_mode)
{
    if (!provider_chooses_keys(mr_mode) || (mr_mode & FI_MR_RAW))
        return FIT_EXACT;
    if (mr_mode & (MR_BASIC | FI_MR_VIRT_ADDR))
        return FIT_COVER;
    return FIT_SAME_START; /* A peer gives offsets from the start of the region. */
}

static struct reuse_rules reuse_rules(const struct provider_rule *rule, const struct fi_info *info,
                                      bool maps_keys)
{
    const int mr_mode = info->domain_attr ? info->domain_attr->mr_mode : 0;
    struct reuse_rules rules = {
        .widest_fit = widest_fit(mr_mode),
        .pins = rule->pins,
        .program_keys = !provider_chooses_keys(mr_mode),
        .exclusive = maps_keys || (info->caps & FI_RMA_EVENT),
        .exact_rights = mr_mode & FI_MR_RAW,
        .remote_rights = RIGHTS_REMOTE,
        .close = region_close_for_real,
    };

    if (rule->lends_to_peers)
        rules.remote_rights |= RIGHT_SEND | RIGHT_WRITE;
    return rules;
}

static void install_tables(struct fabric_domain *wrapper, struct fid_domain *domain, bool inline_hits)
{
    struct fi_ops_mr *mr_ops = &wrapper->mr_ops.table;
    struct fi_ops *fid_ops = &wrapper->fid_ops.table;

    wrapper->provider_mr_ops = domain->mr;
    COPY_TABLE(wrapper->mr_ops, domain->mr);
    if (mr_ops->reg)
        mr_ops->reg = inline_hits ? hit_reg_for(&wrapper->domain.rules) : mr_reg;
    if (mr_ops->regv)
        mr_ops->regv = inline_hits ? hit_regv : mr_regv;
    if (mr_ops->regattr)
        mr_ops->regattr = inline_hits ? hit_regattr : mr_regattr;
    domain->mr = mr_ops;

    wrapper->provider_fid_ops = domain->fid.ops;
    COPY_TABLE(wrapper->fid_ops, domain->fid.ops);
    fid_ops->close = close_domain;
    if (fid_ops->bind)
        fid_ops->bind = bind_domain;
    domain->fid.ops = fid_ops;
}

static void set_up_caching(struct fabric_domain *wrapper, struct fid_domain *domain, bool own_cache,
                           bool widens)
{
    wrapper->skips_own_cache = own_cache || widens;
    wrapper->cache_unconfirmed = widens;
    domain_set_own_cache(&wrapper->domain, own_cache, false);
    install_tables(wrapper, domain, wrapper->domain.caching && !options.verify);
}

/* No call may be changed, so what the environment says of the provider's own cache is taken on trust. */
static void set_up_observing(struct fabric_domain *wrapper, struct fid_domain *domain, bool own_cache,
                             bool widens)
{
    if (own_cache && widens)
        wrapper->context_mask = 0;
    domain_set_own_cache(&wrapper->domain, own_cache, widens);
    install_tables(wrapper, domain, false);
}

void domain_wrap(struct fid_domain *domain, const struct fi_info *info, const struct fabric_facts *fabric,
                 bool maps_keys)
{
    const struct fi_domain_attr *attr = info->domain_attr;
    const bool wrapped_already = domain->fid.ops->close == close_domain;

    if (!domain->mr || wrapped_already)
        return;

    struct fabric_domain *wrapper = calloc(1, sizeof *wrapper);
    if (!wrapper)
        return;
    runtime_start();
    wrapper->domain.path = path_from_options();
    wrapper->domain.rules = reuse_rules(fabric->rule, info, maps_keys);
    wrapper->domain.object = domain;
    domain_open(&wrapper->domain, fabric->provider, attr && attr->name ? attr->name : "",
                provider_refusal(fabric->rule, info));
    if (wrapper->domain.caching && fabric->rule->pins && attr)
        limits_note_device(attr->mr_cnt);

    wrapper->key_mask = wrapper->domain.rules.program_keys ? UINT64_MAX : 0;
    wrapper->context_mask = UINTPTR_MAX;
    wrapper->base_kind = kind_of(&wrapper->domain.ordinary.partition, 0);
    wrapper->api_version = fabric->api_version;
    wrapper->has_hmem = info->caps & FI_HMEM;

    const bool own_cache = provider_caches(fabric->rule, info, fabric->libfabric_version);
    const bool widens = fabric->rule->own_cache == OWN_CACHE_WIDENS;
    if (wrapper->domain.path == &observing_path)
        set_up_observing(wrapper, domain, own_cache, widens);
    else
        set_up_caching(wrapper, domain, own_cache, widens);
}

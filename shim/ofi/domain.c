#include "shim/ofi/domain.h"

#include "shim/core/limits.h"
#include "shim/core/path.h"
#include "shim/core/runtime.h"
#include "shim/ofi/guard.h"
#include "shim/ofi/hit.h"
#include "shim/ofi/monitor.h"
#include "shim/ofi/mr.h"
#include "shim/ofi/provider_miss.h"
#include "shim/ofi/region.h"
#include "shim/ofi/wrapper.h"

#include <stdlib.h>

/* Later headers deprecate FI_REG_MR. */
#define BIND_REG_MR (UINT64_C(1) << 59)

static int close_domain(struct fid *fid)
{
    struct fabric_domain *wrapper = wrapper_of(fid);

    unpin_remove(&wrapper->guard.unpin);

    const void *outer_domain = cache_begin_program_close(&wrapper->domain);
    domain_drain(&wrapper->domain);
    cache_end_program_close(outer_domain);

    provider_depth++;
    const int result = wrapper->provider_fid_ops->close(fid);
    provider_depth--;
    if (result == 0 && domain_close(&wrapper->domain))
        free(wrapper);
    return result;
}

static int bind_domain(struct fid *fid, struct fid *other, uint64_t flags)
{
    struct fabric_domain *wrapper = wrapper_of(fid);
    const int result = wrapper->provider_fid_ops->bind(fid, other, flags);

    if (result == 0 && (flags & BIND_REG_MR)) {
        domain_stop_caching(&wrapper->domain, "registrations complete on an event queue (FI_REG_MR)");
        unpin_remove(&wrapper->guard.unpin);
    }
    return result;
}

static bool has_raw_keys(const struct fi_info *info)
{
    return info->domain_attr && (info->domain_attr->mr_mode & FI_MR_RAW);
}

static enum fit widest_fit(const struct provider_rule *rule, const struct fi_info *info)
{
    if (!provider_chooses_keys(rule, info) || has_raw_keys(info))
        return FIT_EXACT;
    if (provider_takes_addresses(rule, info))
        return FIT_COVER;
    return FIT_SAME_START; /* A peer gives offsets from the start of the region. */
}

static struct reuse_rules reuse_rules(const struct domain_facts *facts, const struct fi_info *info)
{
    const struct provider_rule *rule = facts->rule;
    struct reuse_rules rules = {
        .widest_fit = widest_fit(rule, info),
        .pins = rule->pins,
        .program_keys = !provider_chooses_keys(rule, info),
        .exclusive = facts->maps_keys || (info->caps & FI_RMA_EVENT),
        .exact_rights = has_raw_keys(info),
        .remote_rights = RIGHTS_REMOTE,
        /* A provider's cache shares regions between the program and the layer, so in its place we do. */
        .layer_above = facts->layer == SEEN_LAYER && rule->own_cache == OWN_CACHE_NONE,
        .goes_around_cache = rule->own_cache == OWN_CACHE_BYPASSED,
        .closer = provider_closer(rule, info),
        .close = region_close_for_real,
    };

    if (rule->lends_to_peers)
        rules.remote_rights |= RIGHT_SEND | RIGHT_WRITE;
    /* The entries of freed device memory must be closed before each registration. */
    rules.host_memory_only = rule->host_memory_only || rules.closer != CLOSER_ANY_THREAD;
    return rules;
}

/*
 * Nobody caches for the sake of a provider that pins nothing, so a trial on one is meant to predict a network
 * card. Such a card chooses its own keys and takes addresses. No real region is reused, so this changes no
 * call.
 */
static void assume_network_card(struct reuse_rules *rules)
{
    rules->widest_fit = FIT_COVER;
    rules->program_keys = false;
    rules->closer = CLOSER_ANY_THREAD;
}

static const char *refusal(const struct domain_facts *facts, const struct fi_info *info)
{
    /* No remote right could be cached here, and going around that cache would only lose its hits. */
    if (facts->layer == UNSEEN_LAYER && facts->rule->own_cache == OWN_CACHE_BYPASSED)
        return "cancels and errors cannot be seen, so it is left to libfabric's own cache";
    return provider_refusal(facts->rule, info);
}

static void install_tables(struct fabric_domain *wrapper, struct fid_domain *domain, bool inline_hits)
{
    struct fi_ops_mr *mr_ops = &wrapper->mr_ops.table;
    struct fi_ops *fid_ops = &wrapper->fid_ops.table;

    wrapper->inline_hits = inline_hits;
    wrapper->provider_mr_ops = domain->mr;
    COPY_TABLE(wrapper->mr_ops, domain->mr);
    if (mr_ops->reg)
        mr_ops->reg = inline_hits ? hit_reg_for(&wrapper->domain) : mr_reg;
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

static void set_up_caching(struct fabric_domain *wrapper, struct fid_domain *domain,
                           const struct provider_rule *rule)
{
    const bool caching = wrapper->domain.caching;

    wrapper->skips_own_cache = rule->hides_cache;
    wrapper->cache_unconfirmed = rule->hides_cache;
    wrapper->wraps_uncached = caching && wrapper->domain.rules.closer != CLOSER_ANY_THREAD;
    domain_set_own_cache(&wrapper->domain, provider_serves_from_cache(rule), false);
    install_tables(wrapper, domain, caching && !options.verify);
}

/* No call may be changed, so what the environment says of the provider's own cache is taken on trust. */
static void set_up_observing(struct fabric_domain *wrapper, struct fid_domain *domain,
                             const struct provider_rule *rule)
{
    const bool widens = rule->own_cache == OWN_CACHE_BYPASSED;

    if (widens)
        wrapper->context_mask = 0;
    domain_set_own_cache(&wrapper->domain, provider_serves_from_cache(rule), widens);
    install_tables(wrapper, domain, false);
}

/* A provider may give one domain to several callers. */
static bool is_wrapped(const struct fid_domain *domain)
{
    return domain->mr->regattr == hit_regattr || domain->mr->regattr == mr_regattr ||
           domain->mr->regattr == guarded_regattr || domain->fid.ops->close == close_domain;
}

struct domain *domain_wrap(struct fid_domain *domain, const struct fi_info *info,
                           const struct domain_facts *facts)
{
    const struct fi_domain_attr *attr = info->domain_attr;

    if (!domain->mr || is_wrapped(domain))
        return NULL;

    struct fabric_domain *wrapper = calloc(1, sizeof *wrapper);
    if (!wrapper)
        return NULL;
    runtime_start();
    wrapper->domain.path = path_from_options();
    wrapper->domain.rules = reuse_rules(facts, info);
    if (wrapper->domain.path == &observing_path && !facts->rule->pins)
        assume_network_card(&wrapper->domain.rules);
    wrapper->domain.object = domain;
    if (facts->rule->own_cache != OWN_CACHE_NONE) {
        wrapper->domain.why_not_guarded = monitor_refusal(facts);
        wrapper->domain.guarded = !wrapper->domain.why_not_guarded;
    }
    domain_open(&wrapper->domain, facts->provider, attr && attr->name ? attr->name : "",
                refusal(facts, info));
    if (wrapper->domain.caching && facts->rule->pins && attr)
        limits_note_device(attr->mr_cnt);
    if (wrapper->domain.caching && facts->rule->pins && wrapper->domain.rules.closer != CLOSER_ANY_THREAD)
        limits_note_program_closes();
    if (wrapper->domain.caching && facts->rule->frees_key_first)
        provider_miss_start_following();

    wrapper->key_mask = wrapper->domain.rules.program_keys ? UINT64_MAX : 0;
    wrapper->context_mask = UINTPTR_MAX;
    wrapper->base_kind = kind_of(&wrapper->domain.ordinary.partition, 0);
    wrapper->api_version = facts->api_version;
    wrapper->smallest_size = max_u64(options.min_size, 1);
    wrapper->has_hmem =
        (info->caps & FI_HMEM) || (facts->rule->gains_hmem && facts->api_version >= FI_VERSION(1, 9));
    if (wrapper->domain.path == &observing_path)
        set_up_observing(wrapper, domain, facts->rule);
    else
        set_up_caching(wrapper, domain, facts->rule);
    if (wrapper->domain.guarded)
        guard_start(wrapper, domain, info, facts);
    return &wrapper->domain;
}

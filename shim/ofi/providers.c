#include "shim/ofi/providers.h"

#include <stdlib.h>
#include <string.h>

#define UNSAFE_CLOSE "its regions cannot be closed from another thread"

static const struct provider_rule rules[] = {
    {"verbs", .pins = true, .closes_anywhere = true, .own_cache = OWN_CACHE_WIDENS},
    {"efa", .pins = true, .closes_anywhere = true, .lends_to_peers = true, .atomics_unsafe = true,
     .own_cache = OWN_CACHE_OLD_EFA},
    {"tcp", .closes_anywhere = true},
    {"net", .closes_anywhere = true},
    {"shm", .closes_anywhere = true},
    {"sockets", .closes_anywhere = true},
    {"udp", .pins = false},
    {"sm2", .pins = false},
    {"cxi", UNSAFE_CLOSE, .pins = true},
    {"ucx", UNSAFE_CLOSE, .pins = true},
    {"lnx", UNSAFE_CLOSE, .pins = true},
    {"psm", UNSAFE_CLOSE, .pins = false},
    {"psm2", UNSAFE_CLOSE, .pins = false},
    {"psm3", UNSAFE_CLOSE, .pins = false},
    {"opx", UNSAFE_CLOSE, .pins = false},
};

static const struct provider_rule utility = {"ofi_", .layered = true}, unlisted = {"", .pins = true};

const char *provider_top_name(const char *name)
{
    const char *separator = strrchr(name, ';');
    return separator ? separator + 1 : name;
}

const struct provider_rule *provider_rule(const char *name)
{
    name = provider_top_name(name);
    for (size_t i = 0; i < sizeof rules / sizeof *rules; i++)
        if (strcasecmp(name, rules[i].name) == 0)
            return &rules[i];
    return strncasecmp(name, utility.name, strlen(utility.name)) == 0 ? &utility : &unlisted;
}

static bool is_efa_direct(const struct fi_info *info)
{
    return info->fabric_attr && info->fabric_attr->name && strcmp(info->fabric_attr->name, "efa-direct") == 0;
}

const char *provider_refusal(const struct provider_rule *rule, const struct fi_info *info)
{
    const struct fi_domain_attr *domain = info->domain_attr;

    if (rule->refusal)
        return rule->refusal;
    if (!domain)
        return "it was opened without domain attributes";
    if (domain->mr_mode & FI_MR_ENDPOINT)
        return "its regions are bound to endpoints (FI_MR_ENDPOINT)";
    if (domain->mr_mode & FI_MR_MMU_NOTIFY)
        return "the program refreshes its regions itself (FI_MR_MMU_NOTIFY)";
    if (domain->auth_key_size == SIZE_MAX)
        return "its authorisation keys live in an address vector (FI_AV_AUTH_KEY)";
    if (rule->atomics_unsafe && (info->caps & FI_ATOMIC) && !is_efa_direct(info))
        return "with FI_ATOMIC " UNSAFE_CLOSE;
    if (!rule->closes_anywhere && domain->threading != FI_THREAD_SAFE)
        return "only FI_THREAD_SAFE lets another thread close this provider's regions";
    return NULL;
}

static bool set_to_zero(const char *variable)
{
    const char *value = getenv(variable);
    return value && strtoull(value, NULL, 0) == 0;
}

bool provider_caches(const struct provider_rule *rule, const struct fi_info *info, uint32_t libfabric_version)
{
    const char *monitor = getenv("FI_MR_CACHE_MONITOR");

    if (set_to_zero("FI_MR_CACHE_MAX_COUNT") || set_to_zero("FI_MR_CACHE_MAX_SIZE") ||
        (monitor && strcmp(monitor, "disabled") == 0))
        return false;
    if (rule->own_cache == OWN_CACHE_OLD_EFA)
        return libfabric_version < FI_VERSION(2, 2) && !is_efa_direct(info) && info->domain_attr &&
               !(info->domain_attr->mr_mode & FI_MR_LOCAL);
    return rule->own_cache == OWN_CACHE_WIDENS;
}

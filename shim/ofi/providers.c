#include "shim/ofi/providers.h"

#include <stdlib.h>
#include <string.h>

/* Later headers deprecate FI_MR_BASIC, FI_MR_SCALABLE and FI_LOCAL_MR. */
enum { MR_BASIC = 1, MR_SCALABLE = 2 };
#define MODE_LOCAL_MR (UINT64_C(1) << 55)

enum condition {
    IF_UTIL_CACHE = 1 << 0,   /* The FI_MR_CACHE_* variables leave libfabric's common cache on. */
    IF_EFA_CACHE = 1 << 1,    /* There is no FI_MR_LOCAL, and FI_EFA_MR_CACHE_ENABLE is not off. */
    IF_EFA_DEVICE = 1 << 2,   /* It is efa-direct or a datagram domain, with none of EFA's own protocols. */
    IF_EFA_UNLOCKED = 1 << 3, /* FI_ATOMIC or FI_EFA_TRACK_MR makes a close race with the data path. */
    IF_HMEM = 1 << 4,
    IF_MULTIPLEXED = 1 << 5, /* It is for RDM endpoints under FI_THREAD_COMPLETION. */
    IF_HOOKED = 1 << 6,      /* FI_HOOK names a hook other than ours. */
};

#define UNSAFE_CLOSE "its regions cannot be closed from another thread"

#define LEFT_TO_EFA "without FI_MR_LOCAL it is left to EFA's own cache"
#define VERBS .name = "verbs", .keys = KEYS_PROVIDER, .monitor = MONITOR_ASKED, .pins = true
#define EFA .name = "efa", .keys = KEYS_PROVIDER, .pins = true, .frees_key_first = true, .gains_hmem = true
#define EFA_RDM EFA, .lends_to_peers = true, .monitor = MONITOR_ASKED, .atomics_unsafe = true
#define SINCE(major, minor) .from_release = FI_VERSION(major, minor)

/* The first row that applies is the rule. A column that is left out means what its first value does. */
static const struct provider_rule rules[] = {
    /* The flag that goes around this cache loses a region's `iface`, and may give it another region's. */
    {VERBS, .conditions = IF_UTIL_CACHE | IF_HMEM, .own_cache = OWN_CACHE_SERVES,
     .refusal = "with FI_HMEM it is left to libfabric's own cache"},
    /* A hook's regions hide whether that cache is really on. */
    {VERBS, .conditions = IF_UTIL_CACHE | IF_HOOKED, .own_cache = OWN_CACHE_SERVES,
     .refusal = "under another hook it is left to libfabric's own cache"},
    {VERBS, .conditions = IF_UTIL_CACHE, .own_cache = OWN_CACHE_BYPASSED, .hides_cache = true},
    {VERBS, .conditions = IF_HMEM},
    {VERBS, .hides_cache = true},

    {EFA, .conditions = IF_EFA_DEVICE | IF_EFA_UNLOCKED, .closer = CLOSER_PROGRAM_CLOSE},
    {EFA, .conditions = IF_EFA_DEVICE},
    /* From 2.2 some of EFA's own registrations never reach us, and until 2.6 a close can make them fail. */
    {EFA_RDM, SINCE(2, 6), .conditions = IF_EFA_CACHE | IF_EFA_UNLOCKED, .closer = CLOSER_PROGRAM_CLOSE,
     .own_cache = OWN_CACHE_INTERNAL},
    {EFA_RDM, SINCE(2, 6), .conditions = IF_EFA_CACHE, .own_cache = OWN_CACHE_INTERNAL,
     .host_memory_only = true},
    {EFA_RDM, SINCE(2, 2), .conditions = IF_EFA_CACHE, .closer = CLOSER_PROGRAM_CLOSE,
     .own_cache = OWN_CACHE_INTERNAL},
    {EFA_RDM, .conditions = IF_EFA_CACHE | IF_EFA_UNLOCKED, .closer = CLOSER_PROGRAM_CLOSE,
     .own_cache = OWN_CACHE_SERVES, .refusal = LEFT_TO_EFA},
    {EFA_RDM, .conditions = IF_EFA_CACHE, .own_cache = OWN_CACHE_SERVES, .refusal = LEFT_TO_EFA},
    {EFA_RDM, .conditions = IF_EFA_UNLOCKED, .closer = CLOSER_PROGRAM_CLOSE},
    {EFA_RDM, SINCE(2, 6), .host_memory_only = true},
    {EFA_RDM, SINCE(2, 5), .closer = CLOSER_PROGRAM_CLOSE},
    {EFA_RDM, SINCE(2, 2), .host_memory_only = true},
    {EFA_RDM},

    /* Its close takes a key out of the sub-domains with no lock, and it knows the domain by its table. */
    {"tcp", SINCE(2, 0), .conditions = IF_MULTIPLEXED, .closer = CLOSER_PROGRAM_CLOSE,
     .refusal = "under FI_THREAD_COMPLETION " UNSAFE_CLOSE},
    {"tcp", SINCE(1, 19)},
    /* In 1.18.0 a close takes no lock, and no release tells its third number. Before that it was net. */
    {"tcp", SINCE(1, 18), .refusal = UNSAFE_CLOSE, .closer = CLOSER_PROGRAM_CLOSE},
    {"net", .refusal = UNSAFE_CLOSE, .closer = CLOSER_PROGRAM_CLOSE},
    {.name = "tcp"},
    {.name = "shm"},
    {.name = "sockets"},
    {"udp", .closer = CLOSER_BY_THREADING},
    {"sm2", .closer = CLOSER_BY_THREADING},

    {"cxi", .refusal = UNSAFE_CLOSE, .closer = CLOSER_BY_THREADING, .own_cache = OWN_CACHE_SERVES,
     .monitor = MONITOR_ASKED, .pins = true},
    {"ucx", .refusal = UNSAFE_CLOSE, .closer = CLOSER_PROGRAM_CLOSE, .pins = true},
    {"lnx", .refusal = UNSAFE_CLOSE, .closer = CLOSER_PROGRAM_CLOSE, .pins = true},
    {"psm", .refusal = UNSAFE_CLOSE, .closer = CLOSER_PROGRAM_CLOSE},
    {"psm2", .refusal = UNSAFE_CLOSE, .closer = CLOSER_PROGRAM_CLOSE},
    {"psm3", .refusal = UNSAFE_CLOSE, .closer = CLOSER_PROGRAM_CLOSE},
    {"opx", .refusal = UNSAFE_CLOSE, .monitor = MONITOR_UNSAFE, .closer = CLOSER_PROGRAM_CLOSE},
};

/* rxm opens an off_* provider's domain beside its core one, for collectives. That registers nothing. */
static const struct provider_rule utilities[] = {{"ofi_", .layered = true}, {"off_", .layered = true}};
static const struct provider_rule unlisted = {"", .closer = CLOSER_BY_THREADING, .pins = true};

static uint64_t variable_number(const char *name, uint64_t fallback)
{
    const char *value = getenv(name);

    return value ? strtoull(value, NULL, 0) : fallback;
}

uint64_t provider_cache_regions(void)
{
    return variable_number("FI_MR_CACHE_MAX_COUNT", 1024);
}

/* These are the spellings that libfabric takes for false. */
static bool variable_is_false(const char *name)
{
    static const char *const spellings[] = {"0", "false", "no", "off"};
    const char *value = getenv(name);

    for (size_t i = 0; value && i < COUNT_OF(spellings); i++)
        if (strcasecmp(value, spellings[i]) == 0)
            return true;
    return false;
}

static bool util_cache_is_on(void)
{
    const char *monitor = getenv("FI_MR_CACHE_MONITOR");

    if (monitor && strcmp(monitor, "disabled") == 0)
        return false;
    return provider_cache_regions() != 0;
}

static int mr_mode_of(const struct fi_info *info)
{
    return info->domain_attr ? info->domain_attr->mr_mode : 0;
}

/* Under the API of before 1.5, which has no other mr_mode than these two, it is a bit of `mode` instead. */
static bool registers_local_buffers(const struct fi_info *info)
{
    if (mr_mode_of(info) & ~(MR_BASIC | MR_SCALABLE))
        return mr_mode_of(info) & FI_MR_LOCAL;
    return info->mode & MODE_LOCAL_MR;
}

static bool has_endpoint_type(const struct fi_info *info, enum fi_ep_type type)
{
    return info->ep_attr && info->ep_attr->type == type;
}

static bool has_threading(const struct fi_info *info, enum fi_threading threading)
{
    return info->domain_attr && info->domain_attr->threading == threading;
}

static uint32_t conditions_met(const struct fi_info *info)
{
    const char *fabric = info->fabric_attr ? info->fabric_attr->name : NULL;
    const char *hooks = getenv("FI_HOOK");
    uint32_t met = 0;

    if (util_cache_is_on())
        met |= IF_UTIL_CACHE;
    if (!registers_local_buffers(info) && !variable_is_false("FI_EFA_MR_CACHE_ENABLE"))
        met |= IF_EFA_CACHE;
    if ((fabric && strcmp(fabric, "efa-direct") == 0) || has_endpoint_type(info, FI_EP_DGRAM))
        met |= IF_EFA_DEVICE;
    if ((info->caps & FI_ATOMIC) || (getenv("FI_EFA_TRACK_MR") && !variable_is_false("FI_EFA_TRACK_MR")))
        met |= IF_EFA_UNLOCKED;
    if (hooks && *hooks && strcmp(hooks, "fimrc") != 0)
        met |= IF_HOOKED;
    if (info->caps & FI_HMEM)
        met |= IF_HMEM;
    if (has_endpoint_type(info, FI_EP_RDM) && has_threading(info, FI_THREAD_COMPLETION))
        met |= IF_MULTIPLEXED;
    return met;
}

const char *provider_top_name(const char *name)
{
    const char *separator = strrchr(name, ';');

    return separator ? separator + 1 : name;
}

const struct provider_rule *provider_rule(const char *name, uint32_t release, const struct fi_info *info)
{
    const uint32_t met = conditions_met(info);

    name = provider_top_name(name);
    for (const struct provider_rule *rule = rules; rule < rules + COUNT_OF(rules); rule++)
        if (strcasecmp(name, rule->name) == 0 && release >= rule->from_release && !(rule->conditions & ~met))
            return rule;
    for (const struct provider_rule *rule = utilities; rule < utilities + COUNT_OF(utilities); rule++)
        if (strncasecmp(name, rule->name, strlen(rule->name)) == 0)
            return rule;
    return &unlisted;
}

bool provider_all_guardable(bool (*holds)(const char *name))
{
    for (const struct provider_rule *rule = rules; rule < rules + COUNT_OF(rules); rule++)
        if (rule->monitor == MONITOR_ASKED && !holds(rule->name))
            return false;
    return true;
}

bool provider_chooses_keys(const struct provider_rule *rule, const struct fi_info *info)
{
    return rule->keys == KEYS_PROVIDER || (mr_mode_of(info) & (MR_BASIC | FI_MR_PROV_KEY));
}

bool provider_takes_addresses(const struct provider_rule *rule, const struct fi_info *info)
{
    return rule->keys == KEYS_PROVIDER || (mr_mode_of(info) & (MR_BASIC | FI_MR_VIRT_ADDR));
}

enum closer provider_closer(const struct provider_rule *rule, const struct fi_info *info)
{
    if (rule->closer == CLOSER_ANY_THREAD)
        return CLOSER_ANY_THREAD;
    if (rule->closer == CLOSER_BY_THREADING && has_threading(info, FI_THREAD_SAFE))
        return CLOSER_ANY_THREAD;
    /* A provider may lock a close and not a registration, unless the program makes one call at a time. */
    if (has_threading(info, FI_THREAD_DOMAIN))
        return CLOSER_PROGRAM_CALL;
    return CLOSER_PROGRAM_CLOSE;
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
    /* An idle region must be closed before a request for its key is forwarded. */
    if (!provider_chooses_keys(rule, info) && provider_closer(rule, info) == CLOSER_PROGRAM_CLOSE)
        return "the program chooses keys, and its threading level lets no registration close a region";
    return NULL;
}

#include "tools/check/offer.h"

#include "base/integer.h"
#include "tools/check/control.h"
#include "tools/libfabric.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

/* Under an earlier interface some EFA devices copy in software, and the registration goes untested. */
#define API_VERSION FI_VERSION(1, 18)

static struct fi_info *list_offers(const char *provider, const char *source, uint64_t more_caps)
{
    const uint32_t version = (uint32_t)min_u64(FABRIC(fi_version)(), API_VERSION);
    struct fi_info *hints = FABRIC(fi_dupinfo)(NULL);
    struct fi_info *list = NULL;

    if (!hints)
        return NULL;
    hints->caps = FI_MSG | FI_TAGGED | FI_RMA | more_caps;
    hints->mode = FI_CONTEXT | FI_CONTEXT2;
    hints->ep_attr->type = FI_EP_RDM;
    hints->fabric_attr->prov_name = *provider ? strdup(provider) : NULL;
    hints->domain_attr->threading = FI_THREAD_SAFE;
    hints->domain_attr->mr_mode =
        FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_ENDPOINT;
    FABRIC(fi_getinfo)(version, source, NULL, source ? FI_SOURCE : 0, hints, &list);
    FABRIC(fi_freeinfo)(hints);
    return list;
}

/* A request for "tcp" is also offered "tcp;ofi_rxm", which will do only if there is no plain tcp. */
static struct fi_info *pick(struct fi_info *list, const char *provider, const char *domain)
{
    struct fi_info *first = NULL;

    for (struct fi_info *info = list; info; info = info->next) {
        if (*domain && strcmp(info->domain_attr->name, domain) != 0)
            continue;
        if (strcasecmp(info->fabric_attr->prov_name, provider) == 0)
            return info;
        if (!first)
            first = info;
    }
    return first;
}

bool uses_sockets(const char *provider)
{
    static const char *const names[] = {"tcp", "net", "sockets", "udp"};
    const size_t length = strcspn(provider, ";");

    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (length == strlen(names[i]) && strncmp(provider, names[i], length) == 0)
            return true;
    return false;
}

static struct fi_info *offer_at(const char *provider, const char *source)
{
    struct fi_info *info = pick(list_offers(provider, source, 0), provider, "");

    if (!info)
        control_give_up("%s cannot listen on %s. Name an interface with --domain", provider, source);
    return info;
}

struct fi_info *offer_choose(const struct settings *settings)
{
    const char *error = libfabric_load();

    if (error)
        control_give_up("%s. Install libfabric, or name the program's own copy in LD_LIBRARY_PATH", error);

    /* A provider that stays within the host, such as shm, is taken only if the user leaves no other. */
    struct fi_info *info =
        pick(list_offers(settings->provider, NULL, FI_REMOTE_COMM), settings->provider, settings->domain);
    if (!info)
        info = pick(list_offers(settings->provider, NULL, 0), settings->provider, settings->domain);
    if (!info)
        control_give_up("libfabric offers no reliable endpoint with RMA%s%s%s%s%s. See what fi_info lists",
                        *settings->provider ? " on the provider " : "", settings->provider,
                        *settings->domain ? " in the domain " : "", settings->domain,
                        getenv("FI_PROVIDER") ? " under this FI_PROVIDER" : "");

    if (*settings->domain || !uses_sockets(info->fabric_attr->prov_name))
        return info;
    if (*settings->source)
        return offer_at(info->fabric_attr->prov_name, settings->source);
    if (!info->src_addr) /* The host has no other interface. */
        return offer_at(info->fabric_attr->prov_name, LOOPBACK);
    return info;
}

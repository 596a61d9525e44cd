/* The hints with which programs ask libfabric for a provider. */
#include "tests/programs/support/support.h"

#include <stdlib.h>

static const struct {
    const char *word;
    enum fi_threading level;
} levels[] = {
    {"safe", FI_THREAD_SAFE},         {"fid", FI_THREAD_FID},
    {"domain", FI_THREAD_DOMAIN},     {"completion", FI_THREAD_COMPLETION},
    {"endpoint", FI_THREAD_ENDPOINT},
};

bool is_efa_direct(void)
{
    const char *fabric = getenv("EFA_FABRIC");

    return fabric && strcmp(fabric, "efa-direct") == 0;
}

struct fi_info *hints_for(const char *provider)
{
    struct fi_info *hints = fi_allocinfo();

    EXPECT(hints);
    hints->caps = FI_MSG | FI_RMA;
    hints->mode = FI_CONTEXT | FI_CONTEXT2 | FI_RX_CQ_DATA;
    hints->domain_attr->threading = FI_THREAD_SAFE;
    hints->domain_attr->mr_mode = FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;
    hints->fabric_attr->prov_name = strdup(provider);
    if (strcmp(provider, "efa") == 0) {
        hints->ep_attr->type = FI_EP_RDM;
        hints->fabric_attr->name = strdup(is_efa_direct() ? "efa-direct" : "efa");
    }
    return hints;
}

/* A provider that chooses keys lets only a program that is no target of RMA leave those bits out. */
static void do_without_provider_keys(struct fi_info *hints)
{
    hints->caps |= LOCAL_RIGHTS;
    hints->domain_attr->mr_mode &= ~(FI_MR_PROV_KEY | FI_MR_VIRT_ADDR);
}

bool change_hints(struct fi_info *hints, const char *word)
{
    struct fi_domain_attr *domain = hints->domain_attr;

    for (size_t i = 0; i < sizeof levels / sizeof *levels; i++) {
        if (strcmp(word, levels[i].word) == 0) {
            domain->threading = levels[i].level;
            return true;
        }
    }
    if (strcmp(word, "atomic") == 0)
        hints->caps |= FI_ATOMIC;
    else if (strcmp(word, "no-rma") == 0)
        hints->caps &= ~FI_RMA;
    else if (strcmp(word, "rdm") == 0)
        hints->ep_attr->type = FI_EP_RDM;
    else if (strcmp(word, "no-local") == 0)
        domain->mr_mode &= ~FI_MR_LOCAL;
    else if (strcmp(word, "no-keys") == 0)
        do_without_provider_keys(hints);
    else if (strcmp(word, "own-keys") == 0)
        domain->mr_mode = 0;
    else
        return strcmp(word, "plain") == 0;
    return true;
}

struct fi_info *hints_with(const char *provider, const char *words)
{
    struct fi_info *hints = hints_for(provider);
    char *copy = strdup(words), *rest = copy;

    for (const char *word; (word = strsep(&rest, ","));)
        EXPECT_MSG(change_hints(hints, word), "there is no hint called %s", word);
    free(copy);
    return hints;
}

#include "tools/doctor_probe.h"

#include "base/integer.h"
#include "base/text.h"
#include "tools/libfabric.h"

#include <dlfcn.h>
#include <rdma/fabric.h>
#include <rdma/fi_domain.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* malloc hands a freed block of this size out again at the same address. */
enum { BUFFER_SIZE = 64 * 1024 };

/* The hints that change what fimrc does, as programs give them. */
static const struct kind {
    const char *words;
    uint64_t caps;
    enum fi_ep_type endpoint;
    enum fi_threading threading;
    bool leaves_local_buffers; /* The program does not register its own local buffers. */
} kinds[] = {
    {.words = ""},
    {" without FI_MR_LOCAL", FI_MSG, FI_EP_RDM, FI_THREAD_DOMAIN, true},
    {" with FI_ATOMIC", FI_MSG | FI_RMA | FI_ATOMIC, FI_EP_RDM, FI_THREAD_SAFE, false},
    {" under FI_THREAD_COMPLETION", FI_MSG | FI_RMA, FI_EP_RDM, FI_THREAD_COMPLETION, false},
};

static struct fi_info *list_offers(const struct kind *kind)
{
    struct fi_info *hints = FABRIC(fi_dupinfo)(NULL), *list = NULL;
    if (!hints)
        return NULL;
    hints->caps = kind->caps;
    hints->mode = FI_CONTEXT | FI_CONTEXT2 | FI_MSG_PREFIX | FI_RX_CQ_DATA;
    hints->ep_attr->type = kind->endpoint;
    hints->domain_attr->threading = kind->threading;
    hints->domain_attr->mr_mode = FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_ENDPOINT;
    if (!kind->leaves_local_buffers)
        hints->domain_attr->mr_mode |= FI_MR_LOCAL;

    const uint32_t loaded = FABRIC(fi_version)();
    const uint32_t built = FI_VERSION(FI_MAJOR_VERSION, FI_MINOR_VERSION);
    FABRIC(fi_getinfo)((uint32_t)min_u64(loaded, built), NULL, NULL, 0, hints, &list);
    FABRIC(fi_freeinfo)(hints);
    return list;
}

/* "verbs;ofi_rxm" counts as verbs. efa-direct is a fabric of the efa provider, but has rules of its own. */
static void name_provider(const struct fi_info *info, char name[SNAPSHOT_NAME_SIZE])
{
    const struct fi_fabric_attr *fabric = info->fabric_attr;
    const bool is_direct = fabric->name && strcmp(fabric->name, "efa-direct") == 0;

    text_copy(name, SNAPSHOT_NAME_SIZE, is_direct ? fabric->name : fabric->prov_name);
    name[strcspn(name, ";")] = '\0';
}

/* Returns the first of the list that is the provider's, or NULL. */
static struct fi_info *find_offer(struct fi_info *list, const char *provider)
{
    for (struct fi_info *info = list; info; info = info->next) {
        char name[SNAPSHOT_NAME_SIZE];

        name_provider(info, name);
        if (strcmp(name, provider) == 0)
            return info;
    }
    return NULL;
}

static void add_offers(struct providers *providers, const char *provider, struct fi_info *const lists[])
{
    for (size_t i = 0; i < COUNT_OF(kinds) && providers->count < MOST_OFFERS; i++) {
        if (!find_offer(lists[i], provider))
            continue;

        struct offer *offer = &providers->offers[providers->count++];
        text_copy(offer->provider, sizeof offer->provider, provider);
        offer->kind = kinds[i].words;
    }
}

const char *probe_list(struct providers *providers)
{
    struct fi_info *lists[COUNT_OF(kinds)];
    Dl_info where;

    const char *error = libfabric_load();

    if (error)
        return error;
    providers->version = FABRIC(fi_version)();
    providers->path = dladdr((void *)FABRIC(fi_version), &where) ? where.dli_fname : "";
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        lists[i] = list_offers(&kinds[i]);
    for (const struct fi_info *info = lists[0]; info; info = info->next) {
        char provider[SNAPSHOT_NAME_SIZE];

        name_provider(info, provider);
        if (find_offer(lists[0], provider) == info)
            add_offers(providers, provider, lists);
    }
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        FABRIC(fi_freeinfo)(lists[i]);
    return NULL;
}

static bool register_and_close(struct fid_domain *domain, void *buffer, int times)
{
    if (!buffer)
        return false;
    memset(buffer, times, BUFFER_SIZE);
    for (int i = 0; i < times; i++) {
        struct fid_mr *region;
        if (fi_mr_reg(domain, buffer, BUFFER_SIZE, FI_RECV, 0, 1, 0, &region, NULL) != 0 ||
            fi_close(&region->fid) != 0)
            return false;
    }
    return true;
}

/* The first buffer of each kind is registered twice, and the one that takes its address once. */
static bool register_and_replace(struct fid_domain *domain)
{
    bool worked = true;
    void *place = NULL;
    for (int times = 2; times > 0; times--) {
        void *block = malloc(BUFFER_SIZE);
        worked &= register_and_close(domain, block, times);
        free(block);
    }
    for (int times = 2; times > 0 && worked; times--) {
        place = mmap(place, BUFFER_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        worked = place != MAP_FAILED && register_and_close(domain, place, times) &&
                 munmap(place, BUFFER_SIZE) == 0;
    }
    return worked;
}

static int probe_first_that_opens(struct fi_info *list, const char *provider)
{
    for (struct fi_info *info = list; (info = find_offer(info, provider)); info = info->next) {
        struct fid_fabric *fabric;
        struct fid_domain *domain;
        if (FABRIC(fi_fabric)(info->fabric_attr, &fabric, NULL) != 0)
            continue;
        bool opened = fi_domain(fabric, info, &domain, NULL) == 0;
        bool worked = opened && register_and_replace(domain);
        if (opened)
            fi_close(&domain->fid);
        fi_close(&fabric->fid);
        if (opened)
            return worked ? EXIT_SUCCESS : PROBE_UNUSABLE;
    }
    return PROBE_UNUSABLE;
}

int probe_run(const char *provider, const char *kind)
{
    if (libfabric_load() != NULL)
        return PROBE_UNUSABLE;
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (strcmp(kinds[i].words, kind) == 0)
            return probe_first_that_opens(list_offers(&kinds[i]), provider);
    return PROBE_UNUSABLE;
}

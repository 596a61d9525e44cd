/* The provider as libfabric meets it: one fabric name, domains that register memory, and no endpoints. */
#include "tests/fakes/pin/internal.h"

#include <dlfcn.h>
#include <inttypes.h>
#include <pthread.h>
#include <rdma/fi_errno.h>
#include <rdma/providers/fi_prov.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct fabric {
    struct fid_fabric fid;
    _Atomic long domains;
};

int pin_mr_mode = FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;
static struct fi_provider provider;

static int close_domain(struct fid *fid)
{
    struct domain *domain = (struct domain *)fid;

    if (domain->regions)
        return -FI_EBUSY;
    domain->fabric->domains--;
    free(domain);
    return 0;
}

static int bind_domain(struct fid *fid, struct fid *other, uint64_t flags)
{
    return 0;
}

static int open_ops(struct fid *fid, const char *name, uint64_t flags, void **ops, void *context)
{
    if (strcmp(name, PIN_OPS) != 0)
        return -FI_ENOSYS;
    *ops = &pin_ops;
    return 0;
}

static int open_domain2(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **opened,
                        uint64_t flags, void *context)
{
    static struct fi_ops fid_ops = {
        .size = sizeof fid_ops, .close = close_domain, .bind = bind_domain, .ops_open = open_ops};
    static struct fi_ops_domain domain_ops = {.size = sizeof domain_ops};
    struct domain *domain = calloc(1, sizeof *domain);

    if (!domain)
        return -FI_ENOMEM;
    domain->fid = (struct fid_domain){{FI_CLASS_DOMAIN, context, &fid_ops}, &domain_ops, &pin_mr_ops};
    domain->fabric = (struct fabric *)fabric;
    domain->fabric->domains++;
    regions_prepare();
    *opened = &domain->fid;
    return 0;
}

static int open_domain(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **opened,
                       void *context)
{
    return open_domain2(fabric, info, opened, 0, context);
}

static int close_fabric(struct fid *fid)
{
    const struct pin_counters *counters = pin_ops.counters;

    if (((struct fabric *)fid)->domains)
        return -FI_EBUSY;
    if (getenv("FI_PIN_STATS"))
        fprintf(stderr, "pin: registrations=%" PRIu64 " closes=%" PRIu64 " total_bytes=%" PRIu64 "\n",
                counters->registrations, counters->closes, counters->total_bytes);
    free(fid);
    return 0;
}

static int open_fabric(struct fi_fabric_attr *attr, struct fid_fabric **opened, void *context)
{
    static struct fi_ops fid_ops = {.size = sizeof fid_ops, .close = close_fabric};
    static struct fi_ops_fabric fabric_ops = {
        .size = sizeof fabric_ops, .domain = open_domain, .domain2 = open_domain2};
    struct fabric *fabric = calloc(1, sizeof *fabric);

    if (!fabric)
        return -FI_ENOMEM;
    fabric->fid = (struct fid_fabric){.fid = {FI_CLASS_FABRIC, context, &fid_ops}, .ops = &fabric_ops};
    *opened = &fabric->fid;
    return 0;
}

/* Grants whatever capabilities and threading level are asked for. */
static int get_info(uint32_t version, const char *node, const char *service, uint64_t flags,
                    const struct fi_info *hints, struct fi_info **found)
{
    const uint64_t core_only = 1ULL << 59; /* a utility provider is looking for endpoints to build on */
    /* The newest fi_dupinfo, so that the structures have the size that the loaded libfabric expects. */
    struct fi_info *(*duplicate)(const struct fi_info *) = dlsym(RTLD_DEFAULT, "fi_dupinfo");

    if (flags & core_only)
        return -FI_ENODATA;
    struct fi_info *info = duplicate ? duplicate(NULL) : NULL;
    if (!info)
        return -FI_ENOMEM;
    info->caps = FI_MSG | FI_RMA | FI_SEND | FI_RECV | FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE;
    info->caps |= hints ? hints->caps : 0;
    info->ep_attr->type = FI_EP_RDM;
    info->fabric_attr->name = strdup("pin");
    info->domain_attr->name = strdup("pin0");
    info->domain_attr->mr_mode = pin_mr_mode;
    info->domain_attr->mr_key_size = sizeof(uint64_t);
    info->domain_attr->mr_iov_limit = 1;
    info->domain_attr->threading = FI_THREAD_SAFE;
    if (hints && hints->domain_attr && hints->domain_attr->threading)
        info->domain_attr->threading = hints->domain_attr->threading;
    *found = info;
    return 0;
}

__attribute__((visibility("default"))) struct fi_provider *fi_prov_ini(void)
{
    const char *pages = getenv("FI_PIN_PAGES"), *mode = getenv("FI_PIN_MR_MODE"),
               *name = getenv("FI_PIN_NAME");

    pin_ops.pins = !pages || strcmp(pages, "no") != 0;
    if (mode)
        pin_mr_mode = (int)strtol(mode, NULL, 0);
    pthread_atfork(NULL, NULL, regions_forget);
    /* Of two providers with one name, libfabric keeps the higher version. */
    provider = (struct fi_provider){.version = FI_VERSION(9999, 0),
                                    .fi_version = fi_version(),
                                    .name = name ? name : "pin",
                                    .getinfo = get_info,
                                    .fabric = open_fabric};
    return &provider;
}

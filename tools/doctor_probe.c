#include "tools/doctor_probe.h"

#include "base/integer.h"
#include "base/text.h"

#include <dlfcn.h>
#include <rdma/fabric.h>
#include <rdma/fi_domain.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* malloc hands a freed block of this size out again at the same address. */
enum { BUFFER_SIZE = 64 * 1024 };

/* Looks a function up in the global scope, where the preload comes first, as it does for a linked program. */
#define FABRIC(function) ((__typeof__(&(function)))dlsym(RTLD_DEFAULT, #function))

static bool load(void)
{
    return dlopen("libfabric.so.1", RTLD_NOW | RTLD_GLOBAL) != NULL;
}

static struct fi_info *list_fabrics(void)
{
    struct fi_info *hints = FABRIC(fi_dupinfo)(NULL), *list = NULL;
    if (!hints)
        return NULL;
    hints->mode = FI_CONTEXT | FI_CONTEXT2 | FI_MSG_PREFIX | FI_RX_CQ_DATA;
    hints->domain_attr->mr_mode =
        FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_ENDPOINT;

    const uint32_t loaded = FABRIC(fi_version)();
    const uint32_t built = FI_VERSION(FI_MAJOR_VERSION, FI_MINOR_VERSION);
    FABRIC(fi_getinfo)((uint32_t)min_u64(loaded, built), NULL, NULL, 0, hints, &list);
    FABRIC(fi_freeinfo)(hints);
    return list;
}

static void add_provider(struct providers *providers, const char *name)
{
    for (size_t i = 0; i < providers->count; i++)
        if (strcmp(providers->names[i], name) == 0)
            return;
    if (providers->count < MOST_PROVIDERS && !strchr(name, ';'))
        text_copy(providers->names[providers->count++], SNAPSHOT_NAME_SIZE, name);
}

const char *probe_list(struct providers *providers)
{
    Dl_info where;
    if (!load())
        return dlerror();
    providers->version = FABRIC(fi_version)();
    providers->path = dladdr((void *)FABRIC(fi_version), &where) ? where.dli_fname : "";
    struct fi_info *list = list_fabrics();
    for (const struct fi_info *info = list; info; info = info->next)
        add_provider(providers, info->fabric_attr->prov_name);
    FABRIC(fi_freeinfo)(list);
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

int probe_run(const char *provider)
{
    struct fi_info *list = load() ? list_fabrics() : NULL;
    for (struct fi_info *info = list; info; info = info->next) {
        struct fid_fabric *fabric;
        struct fid_domain *domain;
        if (strcmp(info->fabric_attr->prov_name, provider) != 0 ||
            FABRIC(fi_fabric)(info->fabric_attr, &fabric, NULL) != 0)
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

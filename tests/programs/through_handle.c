/*
 * Reaches libfabric only through dlsym on a handle, as Intel MPI does, and is not linked with it.
 * usage: through_handle PROVIDER. Prints the real registrations for ten requests, where it can count them.
 */
#include "tests/programs/support/support.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#define SIZE (64 * KIB)
#define CALL(name) ((__typeof__(name) *)dlsym(library, #name))

static void *library;

static struct fi_info *find(const char *provider)
{
    struct fi_info *hints = CALL(fi_dupinfo)(NULL), *info;

    hints->mode = FI_CONTEXT | FI_CONTEXT2 | FI_RX_CQ_DATA;
    hints->domain_attr->mr_mode = FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;
    hints->domain_attr->name = strncmp(provider, "tcp", 3) ? NULL : strdup("lo");
    hints->fabric_attr->prov_name = strdup(provider);
    EXPECT_OK(CALL(fi_getinfo)(FI_VERSION(1, 17), NULL, NULL, 0, hints, &info));
    while (info && strcmp(info->fabric_attr->prov_name, provider) != 0)
        info = info->next;
    EXPECT(info);
    return info;
}

int main(int argc, char **argv)
{
    const struct pin_ops *ops = NULL;
    struct fid_fabric *fabric;
    struct fid_domain *domain;
    struct fid_mr *region;
    char *buffer = map_filled(SIZE, 0), sent;

    EXPECT(argc == 2 && !dlopen("libfabric.so.1", RTLD_NOW | RTLD_NOLOAD));
    EXPECT(library = dlopen("libfabric.so.1", RTLD_NOW | RTLD_LOCAL));
    struct fi_info *info = find(argv[1]);
    EXPECT_OK(CALL(fi_fabric)(info->fabric_attr, &fabric, NULL));
    EXPECT_OK(fi_domain(fabric, info, &domain, NULL));
    if (!strcmp(argv[1], "pin"))
        EXPECT_OK(fi_open_ops(&domain->fid, PIN_OPS, 0, (void **)&ops, NULL));

    for (int i = 1; i <= 10; i++) {
        if (i == 6)
            EXPECT_OK(madvise(buffer, SIZE, MADV_DONTNEED));
        int error = fi_mr_reg(domain, memset(buffer, i, SIZE), SIZE, FI_SEND, 0, 1, 0, &region, NULL);
        if (ops && i == 1 && (error == -EPERM || error == -ENOSYS))
            skip_program("io_uring is blocked here, so the pin provider cannot pin");
        EXPECT_OK(error);
        EXPECT(!ops || (!ops->read(fi_mr_desc(region), buffer, &sent, 1) && sent == i));
        EXPECT_OK(fi_close(&region->fid));
    }
    if (ops)
        printf("real registrations: %d\n", (int)ops->counters->registrations);
    EXPECT(!fi_close(&domain->fid) && !fi_close(&fabric->fid) && !dlclose(library));
    return 0;
}

/*
 * A libfabric hook provider, for programs whose fi_fabric does not pass through the preload: those that call
 * through a dlopen handle or under RTLD_DEEPBIND. It adds no layer, and only shows each fabric to
 * libfimrc.so.
 */
#include "shim/ofi/adopt.h"

#include <dlfcn.h>
#include <rdma/fabric.h>
#include <rdma/providers/fi_prov.h>

static int show_fabric(struct fi_fabric_attr *attr, struct fid_fabric **fabric, void *hooked_provider)
{
    const struct fi_provider *provider = hooked_provider;
    adopt_function *adopt = dlsym(RTLD_DEFAULT, ADOPT_SYMBOL);

    if (adopt)
        adopt(attr->fabric, provider->name, provider->fi_version, __builtin_return_address(0));
    else
        dlerror();
    *fabric = attr->fabric;
    return 0;
}

static struct fi_provider provider = {
    .version = FI_VERSION(1, 0),
    .fi_version = FI_VERSION(1, 17),
    .name = "ofi_hook_fimrc",
    .fabric = show_fabric,
};

__attribute__((visibility("default"))) struct fi_provider *fi_prov_ini(void);

struct fi_provider *fi_prov_ini(void)
{
    return &provider;
}

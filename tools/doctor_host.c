#include "tools/doctor_host.h"

#include "base/host.h"
#include "base/userfaultfd.h"
#include "shim/config/options.h"
#include "shim/config/quantity.h"
#include "tools/finding.h"

#include <dlfcn.h>
#include <errno.h>
#include <infiniband/verbs.h>
#include <string.h>

/* A device whose largest region is at least this large has, in effect, no limit. */
#define ANY_REGION_SIZE (UINT64_C(1) << 50)
/* A memlock limit below this gets a warning. */
#define AMPLE_MEMLOCK (UINT64_C(1) << 30)

#define VERBS(function) ((__typeof__(&(function)))dlsym(verbs, #function))

static void check_device(void *verbs, struct ibv_device *device)
{
    struct ibv_device_attr limits;
    struct ibv_context *context = VERBS(ibv_open_device)(device);
    int error = context ? VERBS(ibv_query_device)(context, &limits) : errno;
    if (!context || error)
        finding(VERDICT_WARN, "device",
                "Check the permissions of /dev/infiniband, and that a container was given it.",
                "%s cannot be queried: %s", device->name, strerror(error));
    else if (limits.max_mr_size >= ANY_REGION_SIZE)
        finding(VERDICT_OK, "device", NULL, "%s: up to %d regions, of any size", device->name, limits.max_mr);
    else
        finding(VERDICT_OK, "device", NULL, "%s: up to %d regions, of up to %s each", device->name,
                limits.max_mr, size_words(limits.max_mr_size).s);
    if (context)
        VERBS(ibv_close_device)(context);
}

void check_devices(void)
{
    void *verbs = dlopen("libibverbs.so.1", RTLD_NOW | RTLD_LOCAL);
    if (!verbs) {
        finding(VERDICT_NOTE, "device", "If this machine has an RDMA device, install rdma-core.",
                "libibverbs is not installed");
        return;
    }
    int count = 0;
    struct ibv_device **devices = VERBS(ibv_get_device_list)(&count);
    if (!devices || count == 0)
        finding(
            VERDICT_NOTE, "device",
            "Software providers still show what would be cached. If you expected a device, load its driver, "
            "or run this on a compute node.",
            "no RDMA device");
    for (int i = 0; devices && i < count; i++)
        check_device(verbs, devices[i]);
    if (devices)
        VERBS(ibv_free_device_list)(devices);
}

void check_memlock(void)
{
    const struct memlock memlock = host_memlock();

    if (memlock.limit == UINT64_MAX)
        finding(VERDICT_OK, "memlock", NULL, "unlimited");
    else if (memlock.lifted)
        finding(VERDICT_OK, "memlock", NULL, "%s, which CAP_IPC_LOCK lifts for this user",
                size_words(memlock.limit).s);
    else if (memlock.limit >= AMPLE_MEMLOCK)
        finding(VERDICT_OK, "memlock", NULL, "%s, of which fimrc keeps at most half idle",
                size_words(memlock.limit).s);
    else
        finding(
            VERDICT_WARN, "memlock",
            "Raise it: 'ulimit -l unlimited', memlock in /etc/security/limits.conf, LimitMEMLOCK=infinity "
            "for slurmd, or --ulimit memlock=-1 for a container.",
            "only %s, of which fimrc keeps at most half idle", size_words(memlock.limit).s);
}

void check_userfaultfd(void)
{
    const int error = (int)-userfaultfd_probe();

    if (options.userfaultfd == BACKSTOP_NO)
        finding(VERDICT_WARN, "userfaultfd", "Unset it, unless the program needs userfaultfd for itself.",
                "FIMRC_USERFAULTFD=no, so memory released around libc goes unseen");
    else if (!error)
        finding(VERDICT_OK, "userfaultfd", NULL, "available, so memory released around libc is seen too");
    else if (options.userfaultfd == BACKSTOP_YES)
        finding(VERDICT_WARN, "userfaultfd",
                "Allow the system call, or accept the risk with FIMRC_USERFAULTFD=try.",
                "unavailable (%s), so with FIMRC_USERFAULTFD=yes nothing that pins is cached",
                strerror(error));
    else
        finding(VERDICT_WARN, "userfaultfd",
                "Allow the system call in the container's seccomp profile, or use a newer kernel. To cache "
                "nothing without it, set FIMRC_USERFAULTFD=yes.",
                "unavailable (%s), so memory released around libc goes unseen", strerror(error));
}

/* What the kernel and the devices allow. */
#include "shim/quantity.h"
#include "tools/doctor.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <infiniband/verbs.h>
#include <linux/capability.h>
#include <linux/userfaultfd.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#ifndef UFFD_USER_MODE_ONLY
#define UFFD_USER_MODE_ONLY 1
#endif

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
    else if (limits.max_mr_size >> 50)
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

static bool may_lock_freely(void)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct data[_LINUX_CAPABILITY_U32S_3];
    return syscall(SYS_capget, &header, data) == 0 && (data[0].effective & CAP_TO_MASK(CAP_IPC_LOCK));
}

void check_memlock(void)
{
    struct rlimit limit = {0};
    getrlimit(RLIMIT_MEMLOCK, &limit);
    if (limit.rlim_cur == RLIM_INFINITY)
        finding(VERDICT_OK, "memlock", NULL, "unlimited");
    else if (may_lock_freely())
        finding(VERDICT_OK, "memlock", NULL, "%s, which CAP_IPC_LOCK lifts for this user",
                size_words(limit.rlim_cur).s);
    else if (limit.rlim_cur >> 30)
        finding(VERDICT_OK, "memlock", NULL, "%s, of which fimrc keeps at most half idle",
                size_words(limit.rlim_cur).s);
    else
        finding(
            VERDICT_WARN, "memlock",
            "Raise it: 'ulimit -l unlimited', memlock in /etc/security/limits.conf, LimitMEMLOCK=infinity "
            "for slurmd, or --ulimit memlock=-1 for a container.",
            "only %s, of which fimrc keeps at most half idle", size_words(limit.rlim_cur).s);
}

static int userfaultfd_error(void)
{
    int fd = (int)syscall(SYS_userfaultfd, O_CLOEXEC | UFFD_USER_MODE_ONLY);
    if (fd < 0 && errno == EINVAL)
        fd = (int)syscall(SYS_userfaultfd, O_CLOEXEC);
    if (fd < 0)
        return errno;
    struct uffdio_api api = {.api = UFFD_API,
                             .features = UFFD_FEATURE_EVENT_UNMAP | UFFD_FEATURE_EVENT_REMOVE |
                                         UFFD_FEATURE_EVENT_REMAP};
    int error = ioctl(fd, UFFDIO_API, &api) == 0 ? 0 : errno;
    close(fd);
    return error || (api.features & UFFD_FEATURE_PAGEFAULT_FLAG_WP) ? error : EOPNOTSUPP;
}

void check_userfaultfd(void)
{
    int error = userfaultfd_error();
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

#include "base/host.h"

#include "base/integer.h"
#include "base/syscall.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/utsname.h>
#include <unistd.h>

enum { LONGEST_CGROUP_PATH = 1024 };

/* Leaves the text empty if the file cannot be read. */
static void read_start_of(const char *path, char *text, size_t size)
{
    const long fd = SYS(openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);

    memset(text, 0, size);
    if (fd >= 0) {
        SYS(read, fd, text, size - 1);
        SYS(close, fd);
    }
}

/* Only the initial user namespace maps all 2^32 - 1 ids. A kernel without namespaces has no such file. */
static bool in_initial_user_namespace(void)
{
    char map[64];

    read_start_of("/proc/self/uid_map", map, sizeof map);
    return !*map || strstr(map, "4294967295");
}

bool host_has_ipc_lock_capability(void)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct data[_LINUX_CAPABILITY_U32S_3] = {{0}};

    return SYS(capget, &header, data) == 0 && (data[0].effective & CAP_TO_MASK(CAP_IPC_LOCK));
}

struct memlock host_memlock(void)
{
    struct rlimit limit;

    if (getrlimit(RLIMIT_MEMLOCK, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY)
        return (struct memlock){.limit = UINT64_MAX};
    /* The kernel honours the capability only in the initial user namespace. */
    return (struct memlock){limit.rlim_cur, host_has_ipc_lock_capability() && in_initial_user_namespace()};
}

/* Returns the lowest number in this file of the cgroup and of those above it. "max" is no number. */
static uint64_t lowest_limit(const char *mount, const char *cgroup, const char *file)
{
    uint64_t lowest = UINT64_MAX;
    char path[LONGEST_CGROUP_PATH];
    char text[32];

    for (int length = (int)strlen(cgroup); length >= 0; length--) {
        if (cgroup[length] != '/' && cgroup[length] != 0)
            continue;
        snprintf(path, sizeof path, "%s%.*s/%s", mount, length, cgroup, file);
        read_start_of(path, text, sizeof text);

        const uint64_t limit = strtoull(text, NULL, 10);
        if (limit)
            lowest = min_u64(lowest, limit);
    }
    return lowest;
}

/* A line of /proc/self/cgroup is "0::PATH" for version 2, and "ID:CONTROLLERS:PATH" for version 1. */
static uint64_t cgroup_limit(char *line)
{
    strsep(&line, ":");

    const char *controllers = strsep(&line, ":");
    if (!line)
        return UINT64_MAX;
    if (strcmp(controllers, "memory") == 0)
        return lowest_limit("/sys/fs/cgroup/memory", line, "memory.limit_in_bytes");
    if (*controllers)
        return UINT64_MAX;
    return min_u64(lowest_limit("/sys/fs/cgroup", line, "memory.max"),
                   lowest_limit("/sys/fs/cgroup", line, "memory.high"));
}

uint64_t host_usable_memory(void)
{
    uint64_t usable = (uint64_t)sysconf(_SC_PHYS_PAGES) * sys_page_size();
    FILE *cgroups = fopen("/proc/self/cgroup", "re");
    char *line = NULL;
    size_t capacity = 0;

    if (!cgroups)
        return usable;
    while (getline(&line, &capacity, cgroups) > 0) {
        line[strcspn(line, "\n")] = 0;
        usable = min_u64(usable, cgroup_limit(line));
    }
    free(line);
    fclose(cgroups);
    return usable;
}

uint64_t host_local_ranks(void)
{
    static const char *const variables[] = {"OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS",
                                            "PALS_LOCAL_SIZE", "SLURM_STEP_TASKS_PER_NODE",
                                            "LOCAL_WORLD_SIZE"};

    for (size_t i = 0; i < COUNT_OF(variables); i++) {
        const char *value = getenv(variables[i]);
        const long count = value ? strtol(value, NULL, 10) : 0;
        if (count > 0)
            return (uint64_t)count;
    }
    return 1;
}

uint64_t host_mapping_limit(void)
{
    enum { KERNELS_DEFAULT = 65530 };
    char text[32];

    read_start_of("/proc/sys/vm/max_map_count", text, sizeof text);
    return *text ? strtoull(text, NULL, 10) : KERNELS_DEFAULT;
}

bool host_kernel_at_least(uint32_t major, uint32_t minor)
{
    struct utsname system = {0};
    char *rest;

    SYS(uname, &system);

    const unsigned long running_major = strtoul(system.release, &rest, 10);
    const unsigned long running_minor = *rest ? strtoul(rest + 1, NULL, 10) : 0;
    return running_major > major || (running_major == major && running_minor >= minor);
}

/* What "auto" means for the limits on this host. */
#include "shim/runtime.h"

#include "shim/options.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

enum { DEFAULT_REGIONS = 16384, HELD_REGIONS = 1 << 16 };

static _Atomic uint64_t max_bytes, max_regions;
static uint64_t memlock = UINT64_MAX, ranks = 1;

static uint64_t ranks_on_host(void)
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

static void read_start_of(const char *path, char *text, size_t size)
{
    const long fd = SYS(openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);

    memset(text, 0, size);
    if (fd >= 0) {
        SYS(read, fd, text, size - 1);
        SYS(close, fd);
    }
}

static uint64_t usable_memory(void)
{
    char text[32];

    read_start_of("/sys/fs/cgroup/memory.max", text, sizeof text); /* a container's own, where there is one */
    const uint64_t contained = strtoull(text, NULL, 10);
    const uint64_t physical = (uint64_t)sysconf(_SC_PHYS_PAGES) * sys_page_size();
    return contained ? smaller(contained, physical) : physical;
}

/* The capability counts only in the first user namespace, which maps every id. */
static bool may_lock_anything(void)
{
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct data[2] = {{0}};
    char map[64];

    read_start_of("/proc/self/uid_map", map, sizeof map);
    return SYS(capget, &header, data) == 0 && (data[0].effective & 1U << CAP_IPC_LOCK) &&
           (!*map || strstr(map, "4294967295"));
}

static void apply(void)
{
    const bool automatic = options.max_bytes == OPTION_AUTO && memlock != UINT64_MAX;
    cache_set_limits((struct cache_limits){max_bytes, max_regions, automatic ? memlock / 2 : UINT64_MAX});
}

uint32_t limits_capacity(void)
{
    const uint64_t idle = options.max_regions == OPTION_AUTO ? DEFAULT_REGIONS : options.max_regions;
    return (uint32_t)smaller(smaller(idle, MAX_ENTRIES) + HELD_REGIONS, MAX_ENTRIES);
}

void limits_start(void)
{
    struct rlimit limit;

    ranks = ranks_on_host();
    if (getrlimit(RLIMIT_MEMLOCK, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY && !may_lock_anything())
        memlock = limit.rlim_cur;
    max_bytes = options.max_bytes == OPTION_AUTO ? smaller(usable_memory() / 2 / ranks, memlock / 2)
                                                 : options.max_bytes;
    max_regions = options.max_regions == OPTION_AUTO ? DEFAULT_REGIONS : options.max_regions;
    apply();
}

/* Half of the device is left for the registrations that are in use. */
void limits_note_device(uint64_t count)
{
    const uint64_t share = larger(count / 2 / ranks, 1);

    if (options.max_regions == OPTION_AUTO && count && share < max_regions) {
        max_regions = share;
        apply();
    }
}

uint64_t limits_max_bytes(void)
{
    return peek(max_bytes);
}

uint64_t limits_max_regions(void)
{
    return peek(max_regions);
}

uint64_t limits_memlock(void)
{
    return memlock;
}

/* A region that is held cannot be evicted, so under a memlock limit what it adds could starve other requests.
 */
uint64_t limits_widest(bool pins)
{
    return smaller(peek(max_bytes), pins ? memlock / 8 : UINT64_MAX);
}

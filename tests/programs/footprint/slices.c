/* What requests for parts of a block pin. */
#include "tests/programs/footprint/shared.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/resource.h>

enum { FIRST_SPARE_UID = 100000 };

/* Each request has its own context, so none can share a region with another. */
static void open_slices(struct fid_mr **regions, int count, char *first, size_t length, size_t stride)
{
    for (int i = 0; i < count; i++)
        EXPECT_OK(
            fi_mr_reg(domain, first + i * stride, length, LOCAL_RIGHTS, 0, 0, 0, &regions[i], &regions[i]));
}

/* Returns the bytes that they pinned. */
static size_t close_slices(struct fid_mr **regions, int count)
{
    size_t pinned = 0;

    for (int i = 0; i < count; i++) {
        pinned += real_region(regions[i]).length;
        must_close(regions[i]);
    }
    return pinned;
}

CASE(slices_in_flight)
{
    enum { SLICES = 64, SLICE = 16 << 10, BLOCK = 2 << 20, ROUNDS = 30 };
    struct fid_mr *regions[SLICES];

    start();
    char *block = filled_block(BLOCK);
    for (int round = 0; round < ROUNDS; round++) {
        open_slices(regions, SLICES, block, SLICE, BLOCK / SLICES);
        EXPECT_THAT(close_slices(regions, SLICES), <=, SLICES * SLICE + malloc_usable_size(block));
    }
    EXPECT_THAT(pin->counters->registrations, <=, 3 * SLICES);
    EXPECT_THAT(pin->counters->total_bytes, <=, 4 * BLOCK);
}

CASE(slices_of_overlapping_idle_regions)
{
    enum { WINDOWS = 16, WINDOW = 128 << 10 };
    struct fid_mr *regions[WINDOWS];

    start();
    char *mapping = map_filled(2 * WINDOW, 1);
    for (int i = 0; i < WINDOWS; i++)
        register_and_close(domain, mapping + i * 64, WINDOW, LOCAL_RIGHTS);
    open_slices(regions, WINDOWS, mapping + WINDOW / 2, 64, 64);
    EXPECT_THAT(close_slices(regions, WINDOWS), <=, WINDOWS * 64 + 2 * WINDOW);
}

/* The kernel counts pinned pages by user, and holds root to no limit. */
static void start_under_memlock_limit(rlim_t bytes)
{
    if (setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){bytes, bytes}) != 0)
        skip_program("the memlock limit is below %lu bytes", (unsigned long)bytes);
    struct fi_info *loads_the_provider;
    EXPECT_OK(fi_getinfo(FI_VERSION(1, 17), NULL, NULL, 0, hints_for("pin"), &loads_the_provider));
    if (getuid() == 0 && setuid(FIRST_SPARE_UID + getpid()) == 0)
        prctl(PR_SET_DUMPABLE, 1);
    start();
}

CASE(slices_under_a_memlock_limit)
{
    struct fid_mr *regions[200];

    start_under_memlock_limit(8 * MIB);
    open_slices(regions, 200, filled_block(1000 * KIB), 4 * KIB, 4 * KIB);
}

CASE(a_slice_and_a_large_region_under_a_memlock_limit)
{
    char *mapping = map_filled(10 * MIB, 1);

    start_under_memlock_limit(8 * MIB);
    register_and_close(domain, mapping, 3 * MIB, LOCAL_RIGHTS);
    must_register(domain, mapping, 64, LOCAL_RIGHTS);
    must_register(domain, mapping + 4 * MIB, 6 * MIB, LOCAL_RIGHTS);
}

/* systemd's @system-service filter ends a process that calls mincore. */
CASE(slices_where_mincore_is_fatal)
{
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_mincore, 0, 1),
        BPF_STMT(BPF_RET, SECCOMP_RET_KILL_PROCESS),
        BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
    };

    filter_system_calls(filter, sizeof filter / sizeof *filter);
    start();
    char *block = filled_block(MIB);
    for (size_t i = 0; i < 16; i++)
        register_and_close(domain, block + i * 64 * KIB, 4 * KIB, LOCAL_RIGHTS);
    EXPECT_THAT(pin->counters->registrations, <, 16);
}

/* Only the block's first quarter is written to. The second is read, which maps the kernel's zero page. */
CASE(slices_of_a_partly_used_block)
{
    start();
    char *block = calloc(4, MIB);
    EXPECT_OK(prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0));
    EXPECT(all_bytes_are(memset(block, 0, MIB), 2 * MIB, 0));
    for (size_t i = 0; i < 128; i++) {
        struct fid_mr *region = must_register(domain, block + i * 8 * KIB, 64, LOCAL_RIGHTS);

        EXPECT_THAT(real_region(region).length, <=, MIB + PAGE);
        must_close(region);
    }
    EXPECT_THAT(pin->counters->registrations, <, 64);
}

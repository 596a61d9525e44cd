/* What requests for parts of a block pin. */
#include "tests/programs/footprint/shared.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>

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

/* Each object arrives in a large buffer. Its head stays registered, and the rest is given back. */
CASE(keeps_the_heads_of_large_buffers)
{
    const size_t size = 48 * MIB, head = 64 * KIB;

    start();
    for (int i = 0; i < 8; i++) {
        char *buffer = mmap(NULL, size, READ_WRITE, ANONYMOUS, -1, 0);

        register_and_close(domain, buffer, size, LOCAL_RIGHTS);
        must_register(domain, buffer, head, LOCAL_RIGHTS);
        EXPECT_OK(munmap(buffer + head, size - head));
    }
    EXPECT_SOON(pin->counters->pinned_bytes <= 128 * MIB);
}

/* A child of the first fork would get a copy of all that the slice pins. */
CASE(holds_a_slice_of_a_large_store)
{
    const size_t size = 160 * MIB;
    char *store = filled_block(size);

    start();
    register_and_close(domain, store, size, LOCAL_RIGHTS);
    for (size_t i = 0; i < 2000; i++) {
        struct fid_mr *reply = must_register(domain, store + i * PAGE, 64, LOCAL_RIGHTS);

        EXPECT_THAT(real_region(reply).length, ==, 64);
        must_close(reply);
    }
}

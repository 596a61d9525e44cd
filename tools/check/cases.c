#include "tools/check/cases.h"

#include "base/clock.h"
#include "base/compiler.h"
#include "tools/check/endpoint.h"
#include "tools/check/moves.h"
#include "tools/check/timing.h"
#include "tools/check/ways.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* fimrc promises 10 ms on an idle core. This allows for a busy one, and is far below the idle timeout. */
#define UNPIN_WAIT_NS (2 * SECOND)

enum {
    KIB = 1024,
    MIB = 1024 * KIB,
    USES = 2,      /* The second use of a buffer is the one that a cache serves. */
    LIFETIMES = 5, /* fimrc parks a block from its third free, so there must be more than that. */
};

static struct message data_outcome(bool intact)
{
    if (intact)
        return message_answer(OUTCOME_RIGHT, "right data");
    return message_answer(OUTCOME_WRONG, "wrong data");
}

static bool use(void *buffer, enum direction direction)
{
    bool intact = true;

    for (uint32_t i = 0; i < USES; i++)
        intact &= move(buffer, direction);
    return intact;
}

static struct message reuse(const struct check_case *self)
{
    void *buffer = way_free.allocate();
    bool intact = true;

    (void)self;
    for (enum direction direction = OWNER_WRITES; direction <= PEER_WRITES; direction++)
        intact &= use(buffer, direction);
    way_free.release(buffer);
    return data_outcome(intact);
}

/* Local and remote rights take different paths through fimrc, so each way is tried with both. */
static struct message replace_pages(const struct check_case *self)
{
    static const enum direction directions[] = {OWNER_WRITES, PEER_WRITES};
    bool intact = true;

    for (size_t i = 0; i < COUNT_OF(directions); i++) {
        void *buffer = self->way->allocate();

        intact &= use(buffer, directions[i]);
        for (uint32_t lifetime = 1; lifetime < LIFETIMES; lifetime++) {
            buffer = self->way->replace(buffer);
            intact &= use(buffer, directions[i]);
        }
        self->way->release(buffer);
    }
    return data_outcome(intact);
}

static struct message late_access(enum direction direction)
{
    void *buffer = way_free.allocate();

    if (!use(buffer, direction))
        return data_outcome(false);
    if (move_late(buffer, direction))
        return message_answer(OUTCOME_WRONG, "got through");
    return message_answer(OUTCOME_RIGHT, "refused");
}

static struct message late_read(const struct check_case *self)
{
    (void)self;
    return late_access(PEER_READS);
}

static struct message late_write(const struct check_case *self)
{
    (void)self;
    return late_access(PEER_WRITES);
}

static uint64_t pinned_bytes(void)
{
    FILE *status = fopen("/proc/self/status", "re");
    char line[256];
    uint64_t bytes = 0;

    if (!status)
        return 0;
    while (fgets(line, sizeof line, status))
        if (strncmp(line, "VmPin:", strlen("VmPin:")) == 0)
            bytes = strtoull(line + strlen("VmPin:"), NULL, 10) * KIB;
    fclose(status);
    return bytes;
}

/* Half of the block's size is the margin for whatever else the provider pins or unpins meanwhile. */
static struct message unpin(const struct check_case *self)
{
    void *block = memset(allocate_memory(MIB), 1, MIB);
    const uint64_t threshold = pinned_bytes() + MIB / 2;
    struct fid_mr *region = region_open(block, MIB, FI_WRITE);
    const bool pinned = pinned_bytes() >= threshold;

    (void)self;
    region_close(region);
    free(block);
    if (!pinned)
        return message_answer(OUTCOME_MOOT, "no pin seen");

    const uint64_t deadline_ns = clock_ns() + UNPIN_WAIT_NS;
    while (pinned_bytes() >= threshold) {
        if (clock_ns() > deadline_ns)
            return message_answer(OUTCOME_WRONG, "still pinned");
        usleep(1000);
    }
    return message_answer(OUTCOME_RIGHT, "unpinned");
}

static struct message measure(const struct check_case *self)
{
    return timing_measure(self->timed_bytes);
}

static struct message close_everything(const struct check_case *self)
{
    void *buffer = way_free.allocate();

    (void)self;
    if (!use(buffer, OWNER_WRITES))
        return data_outcome(false);
    endpoint_close();
    return message_answer(OUTCOME_RIGHT, "closed");
}

const struct check_case check_cases[CASE_COUNT] = {
    [CASE_REUSE] = {"reuse", "one buffer, used again", .run = reuse},
    {"unpin", "pins after free", .run = unpin},
    {"4K", "registering 4 KiB", measure, .timed_bytes = 4 * KIB},
    {"64K", "registering 64 KiB", measure, .timed_bytes = 64 * KIB},
    {"1M", "registering 1 MiB", measure, .timed_bytes = MIB},
    {"16M", "registering 16 MiB", measure, .timed_bytes = 16 * MIB},
    {"free", "free and malloc", replace_pages, .way = &way_free},
    {"free_large", "free and malloc, large", replace_pages, .way = &way_free_large},
    {"munmap", "munmap and mmap", replace_pages, .way = &way_munmap},
    {"map_over", "mmap over the buffer", replace_pages, .way = &way_map_over},
    {"madvise", "madvise discards it", replace_pages, .way = &way_madvise},
    {"mremap", "mremap onto the buffer", replace_pages, .way = &way_mremap},
    {"around_libc", "munmap around libc", replace_pages, .way = &way_around_libc},
    {"late_read", "late read after a cancel", late_read, .ends_owner = true},
    {"late_write", "late write after a cancel", late_write, .ends_owner = true},
    {"close", "closing the domain", close_everything, .ends_owner = true},
};

#include "tools/check/ways.h"

#include "base/syscall.h"
#include "tools/check/control.h"
#include "tools/check/pattern.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum {
    READ_WRITE = PROT_READ | PROT_WRITE,
    ANONYMOUS = MAP_PRIVATE | MAP_ANONYMOUS,
    /* glibc gives a block of this size a mapping of its own, however far its threshold has risen. */
    LARGE_BLOCK = 40 * 1024 * 1024,
};

static void must(bool worked, const char *call)
{
    if (!worked)
        control_give_up("%s: %s", call, strerror(errno));
}

static void *map_at(void *address, size_t size, int flags)
{
    void *memory = mmap(address, size, READ_WRITE, ANONYMOUS | flags, -1, 0);

    must(memory != MAP_FAILED, "mmap");
    return memory;
}

void *map_memory(size_t size)
{
    return map_at(NULL, size, 0);
}

void *allocate_memory(size_t size)
{
    void *block = malloc(size);

    must(block != NULL, "malloc");
    return block;
}

static void *allocate_small(void)
{
    return allocate_memory(TRANSFER_BYTES);
}

static void *allocate_large(void)
{
    return allocate_memory(LARGE_BLOCK);
}

static void *free_small(void *buffer)
{
    free(buffer);
    return allocate_small();
}

static void *free_large(void *buffer)
{
    free(buffer);
    return allocate_large();
}

static void *map(void)
{
    return map_memory(TRANSFER_BYTES);
}

static void unmap(void *buffer)
{
    must(munmap(buffer, TRANSFER_BYTES) == 0, "munmap");
}

/* The address is only a hint, since another thread may have taken it. */
static void *unmap_and_map(void *buffer)
{
    unmap(buffer);
    return map_at(buffer, TRANSFER_BYTES, 0);
}

static void *map_over(void *buffer)
{
    return map_at(buffer, TRANSFER_BYTES, MAP_FIXED);
}

static void *remap_onto(void *buffer)
{
    void *moved = mremap(map(), TRANSFER_BYTES, TRANSFER_BYTES, MREMAP_MAYMOVE | MREMAP_FIXED, buffer);

    must(moved != MAP_FAILED, "mremap");
    return moved;
}

static void *discard(void *buffer)
{
    must(madvise(buffer, TRANSFER_BYTES, MADV_DONTNEED) == 0, "madvise");
    return buffer;
}

static void *unmap_around_libc(void *buffer)
{
    SYS(munmap, buffer, TRANSFER_BYTES);

    const long mapped = SYS(mmap, buffer, TRANSFER_BYTES, READ_WRITE, ANONYMOUS, -1, 0);
    if (mapped < 0)
        control_give_up("mmap: %s", strerror((int)-mapped));
    return (void *)mapped;
}

const struct way way_free = {allocate_small, free_small, free};
const struct way way_free_large = {allocate_large, free_large, free};
const struct way way_munmap = {map, unmap_and_map, unmap};
const struct way way_map_over = {map, map_over, unmap};
const struct way way_mremap = {map, remap_onto, unmap};
const struct way way_madvise = {map, discard, unmap};
const struct way way_around_libc = {map, unmap_around_libc, unmap};

/*
 * A stand-in for the CUDA driver. Like the real one, it reuses addresses, never reuses a buffer id, and frees
 * where no hook and no userfaultfd event sees it: its memory is a file, and freeing punches a hole.
 * With MAIN_THREAD_ONLY set, other threads are told that they have no context.
 */
#include <fcntl.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum { SUCCESS, INVALID_VALUE, OUT_OF_MEMORY, INVALID_CONTEXT = 201 };
enum { BUFFER_ID = 7, IS_MANAGED = 8, RANGE_START = 11, RANGE_SIZE = 12 };
enum { GRANULE = 1 << 16, GRANULES = 1024 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct allocation {
    uint64_t start, size, id;
    bool managed;
} owners[GRANULES]; /* of each granule; its size is 0 if there is none */
static uint64_t base, next_id;
static int file;

__attribute__((constructor)) static void map_device(void)
{
    file = memfd_create("gpu", MFD_CLOEXEC);
    if (ftruncate(file, GRANULES * GRANULE) == 0)
        base = (uintptr_t)mmap(NULL, GRANULES * GRANULE, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
}

static int allocate(uint64_t *address, size_t size, bool managed)
{
    size_t wanted = (size + GRANULE - 1) / GRANULE, end = 0, run = 0;

    pthread_mutex_lock(&lock);
    while (end < GRANULES && run < wanted)
        run = owners[end++].size ? 0 : run + 1;
    *address = base + (end - run) * GRANULE;
    for (size_t i = end - run; run == wanted && i < end; i++)
        owners[i] = (struct allocation){*address, size, next_id, managed};
    next_id++;
    pthread_mutex_unlock(&lock);
    return run == wanted ? SUCCESS : OUT_OF_MEMORY;
}

int cuMemAlloc_v2(uint64_t *address, size_t size)
{
    return allocate(address, size, false);
}

int cuMemAllocManaged(uint64_t *address, size_t size, unsigned flags)
{
    return allocate(address, size, true);
}

int cuMemFree_v2(uint64_t address)
{
    int result = INVALID_VALUE;

    pthread_mutex_lock(&lock);
    for (size_t i = 0; i < GRANULES; i++) {
        if (owners[i].size && owners[i].start == address) {
            owners[i].size = 0;
            result = fallocate(file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, i * GRANULE, GRANULE);
        }
    }
    pthread_mutex_unlock(&lock);
    return result;
}

int cuPointerGetAttribute(void *value, int attribute, uint64_t address)
{
    if (getenv("MAIN_THREAD_ONLY") && gettid() != getpid())
        return INVALID_CONTEXT;
    if (address - base >= GRANULES * GRANULE)
        return INVALID_VALUE;
    pthread_mutex_lock(&lock);
    struct allocation owner = owners[(address - base) / GRANULE];
    pthread_mutex_unlock(&lock);

    if (address - owner.start >= owner.size)
        return INVALID_VALUE;
    if (attribute == IS_MANAGED)
        *(unsigned *)value = owner.managed;
    else if (attribute == BUFFER_ID || attribute == RANGE_START || attribute == RANGE_SIZE)
        *(uint64_t *)value = attribute == BUFFER_ID     ? owner.id
                             : attribute == RANGE_START ? owner.start
                                                        : owner.size;
    else
        return INVALID_VALUE;
    return SUCCESS;
}

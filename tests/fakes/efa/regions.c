/*
 * Regions, and the checks on every access. A key names a slot and a serial number, so an old one is refused.
 */
#include "tests/fakes/efa/internal.h"

#include <stdatomic.h>
#include <unistd.h>

struct region {
    struct ibv_mr verbs;
    int rights;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* a close waits for the chunk in flight */
static struct region *slots[MOST_REGIONS];
static uint32_t last_key;

static int install(struct region *region)
{
    for (unsigned tries = 0; tries < MOST_REGIONS; tries++) {
        const unsigned slot = ++last_key % MOST_REGIONS;
        if (slots[slot] || last_key == 0)
            continue;

        const int error = -pages_pin(slot, region->verbs.addr, region->verbs.length);
        if (!error) {
            region->verbs.lkey = region->verbs.rkey = last_key;
            slots[slot] = region;
        }
        return error;
    }
    return ENOMEM;
}

static struct ibv_mr *create(struct ibv_pd *pd, void *start, size_t length, int rights)
{
    rights &= ~IBV_ACCESS_OPTIONAL_RANGE;
    if (rights & ~device_rights())
        return refuse(EOPNOTSUPP);
    if (!length || length > LARGEST_REGION ||
        ((rights & IBV_ACCESS_REMOTE_WRITE) && !(rights & IBV_ACCESS_LOCAL_WRITE)))
        return refuse(EINVAL);

    struct region *region = malloc(sizeof *region);
    if (!region)
        return NULL;
    *region = (struct region){{.context = pd->context, .pd = pd, .addr = start, .length = length}, rights};
    pthread_mutex_lock(&lock);
    const int error = install(region);
    pthread_mutex_unlock(&lock);
    if (error) {
        free(region);
        return refuse(error);
    }
    efa_standin_counters.pins++;
    efa_standin_counters.pinned_bytes += length;

    void (*callback)(void) = atomic_exchange(&efa_standin_counters.after_next_pin, NULL);
    if (callback)
        callback();
    return &region->verbs;
}

EXPORT struct ibv_mr *(ibv_reg_mr)(struct ibv_pd *pd, void *start, size_t length, int rights)
{
    return create(pd, start, length, rights);
}

EXPORT struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *start, size_t length, uint64_t iova,
                                       unsigned rights)
{
    if (iova != (uintptr_t)start)
        return refuse(EOPNOTSUPP);
    return create(pd, start, length, (int)rights);
}

EXPORT int ibv_dereg_mr(struct ibv_mr *mr)
{
    const unsigned slot = mr->lkey % MOST_REGIONS;

    pthread_mutex_lock(&lock);
    const int error = slots[slot] == (struct region *)mr ? -pages_pin(slot, NULL, 0) : EINVAL;
    if (!error)
        slots[slot] = NULL;
    pthread_mutex_unlock(&lock);
    if (error)
        return error;
    efa_standin_counters.unpins++;
    if (gettid() != getpid())
        efa_standin_counters.unpins_by_other_threads++;
    efa_standin_counters.pinned_bytes -= mr->length;
    free(mr);

    void (*callback)(void) = atomic_exchange(&efa_standin_counters.after_next_unpin, NULL);
    if (callback)
        callback();
    return 0;
}

static bool allows(const struct ibv_pd *pd, const struct ibv_sge *piece, int rights)
{
    const struct region *region = slots[piece->lkey % MOST_REGIONS];

    if (!region || region->verbs.lkey != piece->lkey || region->verbs.pd != pd || (rights & ~region->rights))
        return false;

    const uint64_t offset = piece->addr - (uintptr_t)region->verbs.addr;
    return offset <= region->verbs.length && piece->length <= region->verbs.length - offset;
}

/* Checks all the pieces, then moves `length` bytes at `offset` in them: inward if `rights` is to write. */
bool regions_copy(const struct ibv_pd *pd, const struct pieces *pieces, int rights, uint64_t offset,
                  char *bytes, size_t length)
{
    const bool inward = rights & (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE);
    const struct ibv_sge *piece, *const end = pieces->piece + pieces->count;
    bool good = true;

    pthread_mutex_lock(&lock);
    for (piece = pieces->piece; good && piece < end; piece++)
        good = !piece->length || allows(pd, piece, rights);
    if (!good)
        efa_standin_counters.refused_keys++;
    for (piece = pieces->piece; good && length && piece < end; piece++) {
        const size_t skipped = offset < piece->length ? offset : piece->length;
        const size_t step = length < piece->length - skipped ? length : piece->length - skipped;

        good = pages_copy(piece->lkey % MOST_REGIONS, piece->addr + skipped, bytes, step, inward) == 0;
        offset -= skipped;
        bytes += step;
        length -= step;
    }
    pthread_mutex_unlock(&lock);
    return good;
}

bool regions_exist(const struct ibv_pd *pd)
{
    bool found = false;

    pthread_mutex_lock(&lock);
    for (unsigned slot = 0; slot < MOST_REGIONS; slot++)
        found |= slots[slot] && slots[slot]->verbs.pd == pd;
    pthread_mutex_unlock(&lock);
    return found;
}

void regions_forget(void)
{
    lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    memset(slots, 0, sizeof slots);
    pages_forget();
}

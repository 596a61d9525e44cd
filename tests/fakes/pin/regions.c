/*
 * The provider's regions. A thread registers in a shard of its own, under that shard's lock. A descriptor,
 * which is also the provider's key, names a shard, a slot and a serial number, so a stale one is refused.
 */
#include "tests/fakes/pin/internal.h"

#include <pthread.h>
#include <rdma/fi_errno.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { SHARDS = 16, BANKS = 256, SHARD_SLOTS = BANKS * RING_SLOTS };

struct region {
    struct fid_mr mr;
    struct pin_region_info info;
    struct domain *domain;
    struct ring *ring;
    unsigned shard, slot, generation, sharers;
};

struct bank {
    struct ring *ring;
    struct region *regions[RING_SLOTS];
    unsigned next_free[RING_SLOTS];
};

static struct shard {
    _Alignas(64) pthread_mutex_t lock;
    unsigned used;       /* slots ever handed out */
    unsigned first_free; /* a slot plus one, or 0 */
    struct bank *banks[BANKS];
} shards[SHARDS];

static struct pin_counters counters;
static struct pin_settings settings;
static struct region *last_region;
static unsigned generation; /* forks since the provider was loaded */

void regions_forget(void)
{
    memset(shards, 0, sizeof shards);
    counters.live_regions = 0;
    counters.pinned_bytes = 0;
    generation++;
}

static struct region **slot_of(struct shard *shard, unsigned slot)
{
    return &shard->banks[slot / RING_SLOTS]->regions[slot % RING_SLOTS];
}

/* Cancellation waits, so that no thread dies holding a lock. */
static int lock(struct shard *shard)
{
    int state;

    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state);
    pthread_mutex_lock(&shard->lock);
    return state;
}

static void unlock(struct shard *shard, int state)
{
    pthread_mutex_unlock(&shard->lock);
    pthread_setcancelstate(state, NULL);
}

static int take_slot(struct shard *shard, unsigned *slot)
{
    if (shard->first_free) {
        *slot = shard->first_free - 1;
        shard->first_free = shard->banks[*slot / RING_SLOTS]->next_free[*slot % RING_SLOTS];
        return 0;
    }
    if (shard->used == SHARD_SLOTS)
        return -FI_ENOMEM;
    struct bank **bank = &shard->banks[shard->used / RING_SLOTS];
    if (!*bank) {
        void *memory = mmap(NULL, sizeof **bank, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (memory == MAP_FAILED)
            return -FI_ENOMEM;
        *bank = memory;
    }
    int error = pin_ops.pins && !(*bank)->ring ? ring_open(&(*bank)->ring) : 0;
    if (!error)
        *slot = shard->used++;
    return error;
}

static void give_slot(struct shard *shard, unsigned slot)
{
    *slot_of(shard, slot) = NULL;
    shard->banks[slot / RING_SLOTS]->next_free[slot % RING_SLOTS] = shard->first_free;
    shard->first_free = slot + 1;
}

static unsigned own_shard(void)
{
    static _Atomic unsigned threads;
    static __thread unsigned thread;

    if (!thread)
        thread = ++threads;
    return thread % SHARDS;
}

void regions_prepare(void)
{
    struct shard *shard = &shards[own_shard()];
    int state = lock(shard);
    unsigned slot;

    if (!take_slot(shard, &slot))
        give_slot(shard, slot);
    unlock(shard, state);
}

/* Calls `match` on every live region and counts the matches; `last` gets the descriptor of one. */
static size_t search(bool (*match)(const struct region *, const void *), const void *argument, void **last)
{
    size_t count = 0;

    for (struct shard *shard = shards; shard < shards + SHARDS; shard++) {
        int state = lock(shard);
        for (unsigned slot = 0; slot < shard->used; slot++) {
            const struct region *region = *slot_of(shard, slot);
            if (region && match(region, argument)) {
                *last = region->mr.mem_desc;
                count++;
            }
        }
        unlock(shard, state);
    }
    return count;
}

static bool has_key(const struct region *region, const void *key)
{
    return region->mr.key == *(const uint64_t *)key;
}

static bool overlaps(const struct region *region, const void *argument)
{
    const struct iovec *range = argument;
    const char *start = range->iov_base;

    return region->info.start < start + range->iov_len && start < region->info.start + region->info.length;
}

static size_t overlapping(const void *start, size_t length)
{
    void *descriptor;

    return search(overlaps, &(struct iovec){(void *)start, length}, &descriptor);
}

static bool provider_keys(void)
{
    return pin_mr_mode & FI_MR_PROV_KEY || pin_mr_mode == MR_BASIC;
}

static void *descriptor_of_key(uint64_t key)
{
    void *descriptor = NULL;

    if (provider_keys())
        return (void *)key;
    search(has_key, &key, &descriptor);
    return descriptor;
}

static void notify(enum pin_event event, void *start, size_t length)
{
    void (*callback)(enum pin_event, void *, size_t) = settings.callback;

    if (callback)
        callback(event, start, length);
}

static void refund(size_t length)
{
    counters.pinned_bytes -= length;
    counters.live_regions--;
}

static int charge(size_t length)
{
    int refusal = settings.error ? settings.error : -FI_ENOMEM;

    if (settings.fail_next > 0 && settings.fail_next-- > 0)
        return refusal;
    uint64_t regions = atomic_fetch_add(&counters.live_regions, 1) + 1;
    uint64_t bytes = atomic_fetch_add(&counters.pinned_bytes, length) + length;
    if ((settings.max_regions && regions > settings.max_regions) ||
        (settings.max_bytes && bytes > settings.max_bytes)) {
        refund(length);
        return refusal;
    }
    for (uint64_t peak = counters.peak_pinned_bytes; bytes > peak;)
        if (atomic_compare_exchange_weak(&counters.peak_pinned_bytes, &peak, bytes))
            break;
    return 0;
}

static int close_region(struct fid *fid)
{
    struct region *region = (struct region *)fid;
    struct shard *shard = &shards[region->shard];
    bool inherited = region->generation != generation;

    if (region->sharers) {
        region->sharers--;
        return 0;
    }
    if (settings.share_last_region)
        last_region = NULL;
    notify(PIN_BEFORE_CLOSE, region->info.start, region->info.length);
    int state = lock(shard);
    if (region->ring)
        ring_pin(region->ring, region->slot % RING_SLOTS, NULL, 0);
    counters.closes++;
    region->domain->regions--;
    if (inherited) {
        counters.inherited_closes++;
    } else {
        give_slot(shard, region->slot);
        refund(region->info.length);
    }
    unlock(shard, state);
    free(region);
    return 0;
}

static int bind_region(struct fid *fid, struct fid *other, uint64_t flags)
{
    return 0;
}

static int control_region(struct fid *fid, int command, void *argument)
{
    return command == FI_ENABLE || command == FI_REFRESH ? 0 : -FI_ENOSYS;
}

static struct fi_ops region_ops = {
    .size = sizeof region_ops, .close = close_region, .bind = bind_region, .control = control_region};

static int enter(struct region *region, uint64_t requested_key)
{
    region->shard = own_shard();
    struct shard *shard = &shards[region->shard];
    int state = lock(shard), error = take_slot(shard, &region->slot);
    if (!error && (region->ring = shard->banks[region->slot / RING_SLOTS]->ring)) {
        error = ring_pin(region->ring, region->slot % RING_SLOTS, region->info.start, region->info.length);
        if (error)
            give_slot(shard, region->slot);
    }
    if (!error) {
        region->info.serial = ++counters.registrations;
        uint64_t name = (region->info.serial * SHARD_SLOTS + region->slot) * SHARDS + region->shard;
        region->mr.mem_desc = (void *)name;
        region->mr.key = provider_keys() ? name : requested_key;
        *slot_of(shard, region->slot) = region;
    }
    unlock(shard, state);
    return error;
}

static int register_attr(struct fid *fid, const struct fi_mr_attr *attr, uint64_t flags, struct fid_mr **mr)
{
    counters.calls++;
    counters.last_flags = flags;
    if (!attr || attr->iov_count != 1 || !attr->mr_iov->iov_len)
        return -FI_EINVAL;
    char *start = attr->mr_iov->iov_base;
    size_t length = attr->mr_iov->iov_len;
    if (length > UINTPTR_MAX - (uintptr_t)start || (settings.max_length && length > settings.max_length))
        return -FI_EINVAL;
    if (!provider_keys() && descriptor_of_key(attr->requested_key))
        return -FI_ENOKEY;

    if (last_region && last_region->info.start == start && last_region->info.length >= length) {
        last_region->sharers++;
        *mr = &last_region->mr;
        return 0;
    }
    notify(PIN_BEFORE_REGISTER, start, length);
    int error = charge(length);
    if (error)
        return error;
    struct region *region = malloc(sizeof *region);
    if (region)
        *region = (struct region){.mr.fid = {FI_CLASS_MR, attr->context, &region_ops},
                                  .info = {start, length, attr->access},
                                  .domain = (struct domain *)fid,
                                  .generation = generation};
    error = region ? enter(region, attr->requested_key) : -FI_ENOMEM;
    if (error) {
        refund(length);
        free(region);
        return error;
    }
    region->domain->regions++;
    counters.total_bytes += length;
    if (settings.share_last_region)
        last_region = region;
    notify(PIN_AFTER_REGISTER, start, length);
    *mr = &region->mr;
    return 0;
}

static int register_vector(struct fid *fid, const struct iovec *iov, size_t count, uint64_t access,
                           uint64_t offset, uint64_t key, uint64_t flags, struct fid_mr **mr, void *context)
{
    struct fi_mr_attr attr = {
        .mr_iov = iov, .iov_count = count, .access = access, .requested_key = key, .context = context};

    return register_attr(fid, &attr, flags, mr);
}

static int register_range(struct fid *fid, const void *start, size_t length, uint64_t access, uint64_t offset,
                          uint64_t key, uint64_t flags, struct fid_mr **mr, void *context)
{
    struct iovec range = {(void *)start, length};

    return register_vector(fid, &range, 1, access, offset, key, flags, mr, context);
}

struct fi_ops_mr pin_mr_ops = {sizeof pin_mr_ops, register_range, register_vector, register_attr};

/* The shard is locked. */
static struct region *find(struct shard *shard, void *descriptor)
{
    unsigned slot = (uint64_t)descriptor / SHARDS % SHARD_SLOTS;
    struct region *region = slot < shard->used ? *slot_of(shard, slot) : NULL;

    return region && region->mr.mem_desc == descriptor ? region : NULL;
}

static int describe(void *descriptor, struct pin_region_info *info)
{
    struct shard *shard = &shards[(uint64_t)descriptor % SHARDS];
    int state = lock(shard);
    const struct region *region = find(shard, descriptor);

    if (region)
        *info = region->info;
    unlock(shard, state);
    return region ? 0 : -FI_ENOKEY;
}

static int copy(const struct region *region, uint64_t address, void *other, size_t length, uint64_t right,
                bool inward)
{
    bool absolute = !right || pin_mr_mode & FI_MR_VIRT_ADDR || pin_mr_mode == MR_BASIC;
    uint64_t offset = absolute ? address - (uint64_t)region->info.start : address;

    if ((right & ~region->info.access) || offset > region->info.length ||
        length > region->info.length - offset)
        return -FI_EACCES;
    char *start = region->info.start + offset;
    if (region->ring)
        return ring_copy(region->ring, region->slot % RING_SLOTS, start, other, length, inward);
    memcpy(inward ? start : other, inward ? other : start, length);
    return 0;
}

static int transfer(void *descriptor, uint64_t address, void *other, size_t length, uint64_t right,
                    bool inward)
{
    struct shard *shard = &shards[(uint64_t)descriptor % SHARDS];
    int state = lock(shard);
    const struct region *region = find(shard, descriptor);
    int error = region ? copy(region, address, other, length, right, inward) : -FI_ENOKEY;

    unlock(shard, state);
    return error;
}

static int local_read(void *descriptor, const void *address, void *to, size_t length)
{
    return transfer(descriptor, (uint64_t)address, to, length, 0, false);
}

static int local_write(void *descriptor, void *address, const void *from, size_t length)
{
    return transfer(descriptor, (uint64_t)address, (void *)from, length, 0, true);
}

static int peer_read(uint64_t key, uint64_t address, void *to, size_t length)
{
    return transfer(descriptor_of_key(key), address, to, length, FI_REMOTE_READ, false);
}

static int peer_write(uint64_t key, uint64_t address, const void *from, size_t length)
{
    return transfer(descriptor_of_key(key), address, (void *)from, length, FI_REMOTE_WRITE, true);
}

static void call(void *function, uintptr_t first, uintptr_t second)
{
    ((void (*)(uintptr_t, uintptr_t))function)(first, second);
    __asm__ volatile(""); /* A tail call would return to the caller's code. */
}

struct pin_ops pin_ops = {.counters = &counters,
                          .settings = &settings,
                          .read = local_read,
                          .write = local_write,
                          .peer_read = peer_read,
                          .peer_write = peer_write,
                          .describe = describe,
                          .overlapping = overlapping,
                          .call = call};

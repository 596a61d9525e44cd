#include "shim/ofi/unpin.h"

#include "base/clock.h"
#include "base/lock.h"
#include "base/reserve.h"
#include "base/side_heap.h"
#include "shim/core/call.h"
#include "shim/ofi/provider_miss.h"

/* Each round takes the lock of every cache, so rounds are at least this far apart. */
#define ROUND_INTERVAL_NS (5 * MILLISECOND)

DEFINE_LOCK(unpin_lock);
static PER_PROCESS struct unpin_target *targets;
static PER_PROCESS _Atomic uint64_t wanted_bits;
static PER_PROCESS uint64_t next_round_ns;
static INHERITED void *page;

static void register_and_close(struct unpin_target *target)
{
    struct fid_mr *region;

    provider_miss_await();
    provider_depth++;
    side_heap_depth++;
    if (target->provider_ops->reg(&target->domain->fid, page, 1, FI_SEND | FI_RECV, 0, 0, 0, &region, NULL) ==
        0)
        fi_close(&region->fid);
    side_heap_depth--;
    provider_depth--;

    const uint64_t bit = provider_miss_take_cache_bit();
    if (bit != ANY_CACHE)
        target->cache_bit = bit;
}

uint64_t unpin_chores(uint64_t now_ns)
{
    if (!wanted_bits)
        return NEVER;
    if (now_ns < next_round_ns)
        return next_round_ns;

    const uint64_t bits = atomic_exchange(&wanted_bits, 0);
    next_round_ns = now_ns + ROUND_INTERVAL_NS;
    lock_acquire(&unpin_lock);
    for (struct unpin_target *target = targets; target; target = target->next)
        if (target->cache_bit & bits)
            register_and_close(target);
    lock_release(&unpin_lock);
    return NEVER;
}

bool unpin_start(void)
{
    page = reserve_memory(1);
    return page != NULL;
}

void unpin_add(struct unpin_target *target)
{
    lock_acquire(&unpin_lock);
    target->next = targets;
    targets = target;
    lock_release(&unpin_lock);
}

void unpin_remove(struct unpin_target *target)
{
    lock_acquire(&unpin_lock);
    for (struct unpin_target **link = &targets; *link; link = &(*link)->next) {
        if (*link == target) {
            *link = target->next;
            break;
        }
    }
    lock_release(&unpin_lock);
}

void unpin_soon(uint64_t cache_bits)
{
    if (!atomic_fetch_or(&wanted_bits, cache_bits))
        cache_wake_reaper();
}

bool unpin_owns(const void *address)
{
    return address == page;
}

#include "shim/observe.h"

#include "cache/cache.h"

enum { BUCKETS = 1 << 14, HOLDS = 1 << 20 };

struct hold {
    const void *handle;
    struct entry *entry;
    uint32_t next;
};

/* Not malloc's, so that the program's heap behaves as it would unobserved. Hold 0 stands for none. */
static struct lock holds_lock; /* its holder takes no other */
static struct hold *holds;
static uint32_t buckets[BUCKETS], free_list, used;

static uint32_t *bucket_of(const void *handle)
{
    return &buckets[scramble((uintptr_t)handle) >> 50];
}

void observe_hold(const void *handle, struct entry *entry)
{
    if (!entry)
        return;
    lock_take(&holds_lock);
    if (!holds)
        holds = sys_reserve(HOLDS * sizeof *holds);

    const uint32_t index = free_list ? free_list : holds && used + 1 < HOLDS ? ++used : 0;
    if (index) {
        free_list = holds[index].next;
        holds[index] = (struct hold){handle, entry, *bucket_of(handle)};
        *bucket_of(handle) = index;
    }
    lock_drop(&holds_lock);
    if (!index)
        cache_release(entry);
}

void observe_release(const void *handle)
{
    struct entry *entry = NULL;

    if (!holds)
        return;
    cache_ready();
    lock_take(&holds_lock);
    for (uint32_t *link = bucket_of(handle); *link; link = &holds[*link].next) {
        const uint32_t index = *link;
        if (holds[index].handle == handle) {
            entry = holds[index].entry;
            *link = holds[index].next;
            holds[index].next = free_list;
            free_list = index;
            break;
        }
    }
    lock_drop(&holds_lock);
    if (entry)
        cache_release(entry);
}

void observe_forked(void)
{
    holds_lock.word = 0;
}

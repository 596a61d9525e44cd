/*
 * The hit and its put, inline. They take no lock and use no system call or atomic instruction. Program
 * context.
 *
 * A thread marks its refcount as acquiring, and then reads the entry's bias owner. Whoever would invalidate
 * the entry sets the bias owner to nobody, calls membarrier, and then sums the refcounts. So either the
 * thread sees that hits are blocked, or the sum includes the thread. In the same way a put lowers its
 * refcount and then reads the state. tests/model/ checks this protocol.
 */
#ifndef CACHE_HIT_H
#define CACHE_HIT_H

#include "cache/put.h"
#include "cache/tables.h"
#include "cache/thread_context.h"

ALWAYS_INLINE bool is_exclusive(const struct partition *partition, uint32_t rights)
{
    return load_relaxed(partition->exclusive_rights) & (rights | ANY_REQUEST);
}

ALWAYS_INLINE void cache_mark_used(struct entry *entry)
{
    /* The test comes first so that threads which share an entry only read its cache line. */
    if (unlikely(load_relaxed(entry->ref.use) != USE_FRESH))
        store_relaxed(entry->ref.use, USE_FRESH);
}

ALWAYS_INLINE void cache_count_hit(struct thread_context *self, size_t counter)
{
    store_relaxed(self->hits[counter], load_relaxed(self->hits[counter]) + 1);
}

/* Starts to acquire a reference, and returns the bias owner. `count` is the refcount's present value. */
ALWAYS_INLINE uint16_t ref_begin_acquire(struct thread_refcount *refcount, uint32_t count,
                                         const struct entry *entry, bool fence)
{
    store_relaxed(refcount->count, count + REF_ACQUIRING);
    if (fence)
        atomic_thread_fence(memory_order_seq_cst); /* This pairs with fence_all_threads(). */
    else
        atomic_signal_fence(memory_order_seq_cst); /* fence_all_threads() makes it a real fence. */
    /* This pairs with entry_allow_hits(). */
    return atomic_load_explicit(&entry->ref.bias_owner, memory_order_acquire);
}

ALWAYS_INLINE bool ref_end_acquire(struct thread_refcount *refcount, uint32_t count, bool taken)
{
    /* This pairs with refcount_sum(), so the entry is not reused while we still read it. */
    atomic_store_explicit(&refcount->count, taken ? count + REF_ONE : count, memory_order_release);
    return taken;
}

ALWAYS_INLINE void ref_drop(struct thread_context *self, const struct entry *entry)
{
    struct thread_refcount *refcount = &self->refcounts[(uint32_t)(entry - tables.entries)];

    /* This pairs with refcount_sum(), so our use of the registration comes before its real close. */
    atomic_store_explicit(&refcount->count, load_relaxed(refcount->count) - REF_ONE, memory_order_release);
}

/*
 * Reads a field that cannot change while we are acquiring. A plain read lets the compiler compare in place.
 */
#define SETTLED(type, field) (*(const type *)&(field))

ALWAYS_INLINE bool entry_is_exactly(const struct entry *entry, uint32_t kind, uintptr_t start, size_t size,
                                    uint64_t key)
{
    return SETTLED(uint16_t, entry->kind) == kind && SETTLED(uint64_t, entry->key) == key &&
           SETTLED(uintptr_t, entry->start) == start && SETTLED(uintptr_t, entry->end) - start == size;
}

/*
 * Gets a reference to the first hinted entry if it is exactly what is asked for. cache_get() does the rest.
 */
ALWAYS_INLINE struct entry *cache_get_exact(struct thread_context *self, uintptr_t salt, uint32_t kind,
                                            uintptr_t start, size_t size, uint64_t key, void *mr_context,
                                            const struct partition *partition)
{
    const uint64_t hint = load_relaxed(tables.hints[hint_place(salt, kind, start, size, key)]);
    const size_t index = hint_index(hint);
    struct entry *entry = &tables.entries[index];
    struct thread_refcount *refcount = &self->refcounts[index];

    __builtin_prefetch((const void *)(hint >> HINT_HANDLE_SHIFT));
    if (unlikely(!cache_is_serving()))
        return NULL;

    const uint32_t count = load_relaxed(refcount->count);
    const uint16_t bias_owner = ref_begin_acquire(refcount, count, entry, false);
    const bool sole_holder = bias_owner == self->id && count == refcount->when_idle;

    if (likely(sole_holder)) {
        if (unlikely(!entry_is_exactly(entry, kind, start, size, key)))
            goto decline;
        store_relaxed(entry->mr_context, mr_context);
    } else {
        if (bias_owner != self->id && bias_owner != BIAS_ANYONE)
            goto decline;
        if (is_exclusive(partition, kind & RIGHTS_ALL) || load_relaxed(entry->mr_context) != mr_context)
            goto decline;
        if (!entry_is_exactly(entry, kind, start, size, key))
            goto decline;
    }
    ref_end_acquire(refcount, count, true);
    cache_mark_used(entry);
    cache_count_hit(self, entry->counter);
    return entry;

decline:
    ref_end_acquire(refcount, count, false);
    return NULL;
}

/* The same as cache_put(). */
ALWAYS_INLINE int cache_put_inline(struct entry *entry)
{
    struct thread_context *self = fast_thread_context;

    if (unlikely(!self))
        return cache_put(entry);
    ref_drop(self, entry);
    atomic_signal_fence(memory_order_seq_cst); /* fence_all_threads() makes it a real fence. */
    if (likely(entry_state(entry) == ENTRY_IDLE))
        return 0;
    return cache_finish_put(entry);
}

#endif

/*
 * The hit and its put, inline. They take no lock and use no system call or atomic instruction. Program
 * context.
 *
 * A thread says in its own context which entry it is acquiring, and then reads that entry's bias owner.
 * Whoever would close the entry sets the bias owner to nobody, calls membarrier, waits for any thread that is
 * acquiring it, and then counts the references. So either the thread sees that hits are blocked, or the count
 * includes the thread. In the same way a put lowers its count and then reads the state. tests/model/ checks
 * this protocol.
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

/* See `tag` in struct entry. */
ALWAYS_INLINE uint64_t tag_of(const struct partition *partition, uint64_t key, const void *mr_context)
{
    return is_exclusive(partition, 0) ? key : (uintptr_t)mr_context;
}

ALWAYS_INLINE void cache_mark_used(struct entry *entry)
{
    /* The test comes first so that threads which share an entry only read its cache line. */
    if (unlikely(load_relaxed(entry->ref.use) != USE_FRESH))
        store_relaxed(entry->ref.use, USE_FRESH);
}

ALWAYS_INLINE void cache_count_hit(struct thread_context *self, size_t counter)
{
    /* Only this thread writes the count, and a report that reads an old one does no harm. */
    ++*(uint64_t *)&self->hits[counter];
}

/* Returns the entry that the first hint names. It may be any entry at all. */
ALWAYS_INLINE struct entry *cache_hinted(uintptr_t salt, uint32_t rights, uintptr_t start, size_t size,
                                         uint64_t key)
{
    const uint64_t hint = load_relaxed(tables.hints[hint_place(salt, rights, start, size, key)]);

    __builtin_prefetch(hinted_handle(hint), 1);
    return hinted_entry(hint);
}

/*
 * Returns the bias owner. If that allows a hit, the entry keeps its range and kind until ref_end_acquire().
 */
ALWAYS_INLINE uint16_t ref_begin_acquire(struct thread_context *self, const struct entry *entry, bool fence)
{
    /* A closer that reads this must also see the end of our last acquire. */
    atomic_store_explicit(&self->acquiring, entry, memory_order_release);
    if (fence)
        atomic_thread_fence(memory_order_seq_cst); /* This pairs with fence_all_threads(). */
    else
        atomic_signal_fence(memory_order_seq_cst); /* fence_all_threads() makes it a real fence. */
    /* This pairs with entry_allow_hits(). */
    return atomic_load_explicit(&entry->ref.bias_owner, memory_order_acquire);
}

ALWAYS_INLINE void ref_end_acquire(struct thread_context *self)
{
    /*
     * This pairs with await_acquire(), which then sees the reference, and knows that we read the entry no
     * more.
     */
    atomic_store_explicit(&self->acquiring, NULL, memory_order_release);
}

/* For the bias owner. */
ALWAYS_INLINE bool ref_is_unheld(const struct entry *entry, uint32_t owner_count)
{
    /* This pairs with cache_put(), so another thread's use of the registration comes before ours. */
    return owner_count == atomic_load_explicit(&entry->ref.foreign_puts, memory_order_acquire);
}

ALWAYS_INLINE bool ref_is_sharer(const struct thread_context *self, const struct entry *entry)
{
    return atomic_load_explicit(&entry->bias.sharers, memory_order_acquire) & self->sharer_bit;
}

/* Ask this before comparing the entry, because its closer waits for no other thread. */
ALWAYS_INLINE bool ref_allows(const struct thread_context *self, const struct entry *entry,
                              uint16_t bias_owner)
{
    return bias_owner == self->id || (bias_owner == BIAS_ANYONE && ref_is_sharer(self, entry));
}

ALWAYS_INLINE _Atomic uint32_t *ref_sharer_count(struct thread_context *self, const struct entry *entry)
{
    return &self->sharer_counts[(uint32_t)(entry - tables.entries)];
}

/*
 * Takes a reference to an entry that fits the request and is being acquired, unless its holders stand in the
 * way.
 */
ALWAYS_INLINE bool ref_take(struct thread_context *self, struct entry *entry, uint16_t bias_owner,
                            bool exclusive, uint64_t tag)
{
    const bool biased_to_us = bias_owner == self->id;
    _Atomic uint32_t *count = biased_to_us ? &entry->ref.owner_count : ref_sharer_count(self, entry);
    const uint32_t before = load_relaxed(*count);

    if (biased_to_us && ref_is_unheld(entry, before))
        store_relaxed(entry->tag, tag);
    else if (exclusive || load_relaxed(entry->tag) != tag)
        return false;
    store_relaxed(*count, before + 1);
    return true;
}

/*
 * The commonest hit: the entry is exactly what is asked for, is biased to this thread, and has no holder. The
 * thread has its cache line to itself, so a store costs less than a test. `tag_is_key` should be a constant.
 */
ALWAYS_INLINE bool cache_get_alone(struct thread_context *self, struct entry *entry, uint32_t kind,
                                   uintptr_t start, size_t size, uint64_t tag, bool tag_is_key)
{
    if (unlikely(!cache_is_serving()))
        return false;
    if (unlikely(ref_begin_acquire(self, entry, false) != self->id))
        goto decline;
    if (unlikely(SETTLED(uint16_t, entry->kind) != kind || SETTLED(uintptr_t, entry->start) != start ||
                 SETTLED(uintptr_t, entry->end) != start + size))
        goto decline;
    if (unlikely(tag_is_key && SETTLED(uint64_t, entry->tag) != tag))
        goto decline;

    /*
     * The new count is made from this one, and not from its equal, so that a hit need not wait for the last
     * put.
     */
    uint32_t count = atomic_load_explicit(&entry->ref.foreign_puts, memory_order_acquire);
    if (unlikely(SETTLED(uint32_t, entry->ref.owner_count) != count))
        goto decline;
    if (!tag_is_key)
        store_relaxed(entry->tag, tag);
    store_relaxed(entry->ref.owner_count, count + 1);
    store_relaxed(entry->ref.use, USE_FRESH);
    ref_end_acquire(self);
    cache_count_hit(self, entry->counter);
    return true;

decline:
    ref_end_acquire(self);
    return false;
}

/* The same for an entry that threads share, whose cache line none of them may write. Tags are contexts. */
ALWAYS_INLINE bool cache_get_shared(struct thread_context *self, struct entry *entry, uint32_t kind,
                                    uintptr_t start, size_t size, uint64_t tag)
{
    if (unlikely(!cache_is_serving()))
        return false;

    const bool taken = ref_begin_acquire(self, entry, false) == BIAS_ANYONE && ref_is_sharer(self, entry) &&
                       SETTLED(uint16_t, entry->kind) == kind && SETTLED(uintptr_t, entry->start) == start &&
                       SETTLED(uintptr_t, entry->end) == start + size && load_relaxed(entry->tag) == tag;
    if (likely(taken)) {
        _Atomic uint32_t *count = ref_sharer_count(self, entry);

        store_relaxed(*count, load_relaxed(*count) + 1);
        cache_mark_used(entry);
        cache_count_hit(self, entry->counter);
    }
    ref_end_acquire(self);
    return taken;
}

/*
 * The next commonest, where tags are contexts: the entry has the same kind, but may have holders or be shared
 * between threads, and under `cover` it may be wider. `size` is not 0. cache_get() does all the rest.
 */
ALWAYS_INLINE bool cache_get_same_kind(struct thread_context *self, struct entry *entry, uint32_t kind,
                                       uintptr_t start, size_t size, uint64_t tag, bool exclusive, bool cover)
{
    if (unlikely(!cache_is_serving()))
        return false;

    const uint16_t bias_owner = ref_begin_acquire(self, entry, false);
    bool taken = false;
    if (likely(ref_allows(self, entry, bias_owner) && SETTLED(uint16_t, entry->kind) == kind)) {
        const uintptr_t offset = start - SETTLED(uintptr_t, entry->start);
        const size_t whole = SETTLED(uintptr_t, entry->end) - SETTLED(uintptr_t, entry->start);

        if (likely(offset < whole && size <= whole - offset &&
                   (size == whole || (cover && load_relaxed(entry->bias.serves_parts)))))
            taken = ref_take(self, entry, bias_owner, exclusive, tag);
    }
    ref_end_acquire(self);
    if (likely(taken)) {
        cache_mark_used(entry);
        cache_count_hit(self, hit_counter(kind >> RIGHTS_BITS, size_class(size)));
    }
    return taken;
}

/* Drops a reference without an atomic instruction, if this thread has a count of its own for the entry. */
ALWAYS_INLINE bool ref_try_drop(struct thread_context *self, struct entry *entry)
{
    /* The bias cannot pass to another thread while we hold the entry. */
    const uint16_t bias_owner = load_relaxed(entry->ref.bias_owner);
    _Atomic uint32_t *count = &entry->ref.owner_count;

    if (unlikely(bias_owner != self->id)) {
        if (bias_owner != BIAS_ANYONE || !ref_is_sharer(self, entry))
            return false;
        count = ref_sharer_count(self, entry);
    }
    /* This pairs with refcount_sum(), so our use of the registration comes before its real close. */
    atomic_store_explicit(count, load_relaxed(*count) - 1, memory_order_release);
    return true;
}

/* The same as cache_put(). */
ALWAYS_INLINE int cache_put_inline(struct entry *entry)
{
    struct thread_context *self = fast_thread_context;

    if (unlikely(!self || !ref_try_drop(self, entry)))
        return cache_put(entry);
    atomic_signal_fence(memory_order_seq_cst); /* fence_all_threads() makes it a real fence. */
    if (likely(entry_state(entry) == ENTRY_IDLE))
        return 0;
    return cache_finish_put(entry);
}

#endif

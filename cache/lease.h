/*
 * The hit and its close: no lock, no system call and no atomic instruction. Program context.
 *
 * A thread marks its share as probing and then reads the gate. Whoever would end or move an entry shuts the
 * gate, calls membarrier and then sums the shares. So either the thread sees the shut gate, or the sum sees
 * the thread. Likewise a close lowers its share and then reads the state. tests/model/ checks the protocol.
 */
#ifndef CACHE_LEASE_H
#define CACHE_LEASE_H

#include "cache/cache.h"

enum { HINT_WAYS = 4, LARGEST_PAGE = 1 << 16, MAX_CHANGES = 128, MAX_QUEUED = 256 };

#define HINT_BY_START UINT64_C(0x5a79e3779b97f4a7)
#define HINT_BY_REST UINT64_C(0x4f1bbcdcbfa53e0b)

struct posted_range {
    _Atomic uintptr_t start, end;
    _Atomic uint32_t claim;
};

/* The state that a forked child must find as zeroes, which the kernel sees to. */
struct ephemeral {
    /* 1 while hits may be served. Each invalidation that is announced but not yet applied adds DIVERTED. */
    _Alignas(LARGEST_PAGE) _Atomic uint32_t serving;
    _Atomic uint32_t life;
    long pid;

    _Alignas(64) struct lock lock;
    _Atomic uint32_t closes, close_waiters;
    _Atomic uint32_t reaper_holds, reaper_closing;
    _Atomic uint32_t events_unread, event_waiters, queue_length, queue_overflowed;
    _Atomic uint32_t changes_used, changes_unlisted;
    struct posted_range changes[MAX_CHANGES], queue[MAX_QUEUED];
};

enum { SERVING = 1, DIVERTED = 2 };
enum { LIFE_NONE, LIFE_STARTING, LIFE_READY };

/* Where the tables are. Set once, but for the shift. */
struct layout {
    _Alignas(64) struct entry *entries; /* index 0 is no entry, and its gate is always shut */
    _Atomic uint64_t *hints;            /* guesses from a request's hash to an index; never cleaned */
    _Atomic uint32_t hint_shift;        /* 64 less the logarithm of their number */
    _Atomic uint32_t *filter;
};

extern HIDDEN struct ephemeral ephemeral;
extern HIDDEN struct layout layout;
/* NULL before the thread's first miss, and always where leases need a real fence. */
extern HIDDEN __thread struct holder *quick_holder;

/* The calling thread's record, or NULL if none can be had. */
struct holder *holder_self(void);
int lease_settle(struct entry *entry);

/*
 * The place of a request's first hint; the others are at this place xor 1, 2 and 3. The multiplier steps by
 * the golden ratio for each page, so the buffers of a pool spread evenly, where a random hash would make some
 * collide.
 */
ALWAYS_INLINE uint32_t hint_place(uintptr_t salt, uint32_t kind, uintptr_t start, size_t size, uint64_t key)
{
    const uint64_t rest = salt + ((kind & RIGHTS_ALL) << 8) + size + key;
    return (uint32_t)((start * HINT_BY_START + rest * HINT_BY_REST) >> peek(layout.hint_shift));
}

/*
 * A hint holds the entry's index and, above it, the cache line of its handle. The caller reads that next, and
 * in a large table the two would otherwise be fetched from memory one after the other.
 */
enum { HINT_HANDLE_SHIFT = INDEX_BITS - 6 };

ALWAYS_INLINE uint32_t hint_index(uint64_t hint)
{
    return hint % MAX_ENTRIES;
}

ALWAYS_INLINE bool lease_serving(void)
{
    /* Pairs with the subtraction in change.c: if the diversion is over, the gates that it shut are seen. */
    return atomic_load_explicit(&ephemeral.serving, memory_order_acquire) == SERVING;
}

ALWAYS_INLINE void lease_touch(struct entry *entry)
{
    if (unlikely(peek(entry->use) != USE_FRESH)) /* tested first, so that sharers only read the line */
        poke(entry->use, USE_FRESH);
}

ALWAYS_INLINE void lease_count_hit(struct holder *self, size_t counter)
{
    poke(self->hits[counter], peek(self->hits[counter]) + 1);
}

ALWAYS_INLINE uint16_t lease_probe(struct share *share, uint32_t count, const struct entry *entry, bool fence)
{
    poke(share->count, count + PROBING);
    if (fence)
        atomic_thread_fence(memory_order_seq_cst); /* pairs with the one in holders_fence() */
    else
        atomic_signal_fence(memory_order_seq_cst);                   /* holders_fence() makes it a real one */
    return atomic_load_explicit(&entry->gate, memory_order_acquire); /* pairs with table_open_gate() */
}

ALWAYS_INLINE bool lease_conclude(struct share *share, uint32_t count, bool taken)
{
    /* Pairs with holders_count(): the entry is not reused while we still read it. */
    atomic_store_explicit(&share->count, taken ? count + LEASE : count, memory_order_release);
    return taken;
}

/* A field that cannot change while we probe an open gate. A plain read lets the compiler compare it in place.
 */
#define SETTLED(type, field) (*(const type *)&(field))

ALWAYS_INLINE bool lease_matches(const struct entry *entry, uint32_t kind, uintptr_t start, size_t size,
                                 uint64_t key)
{
    return SETTLED(uint16_t, entry->kind) == kind && SETTLED(uint64_t, entry->key) == key &&
           SETTLED(uintptr_t, entry->start) == start && SETTLED(uintptr_t, entry->end) - start == size;
}

/* Leases the first hinted entry if it is exactly what is asked for. cache_lookup() does all the rest. */
ALWAYS_INLINE struct entry *lease_quick(struct holder *self, uintptr_t salt, uint32_t kind, uintptr_t start,
                                        size_t size, uint64_t key, void *tag, const bool *exclusive)
{
    const uint64_t hint = peek(layout.hints[hint_place(salt, kind, start, size, key)]);
    const size_t index = hint_index(hint);
    struct entry *entry = &layout.entries[index];
    struct share *share = &self->shares[index];

    __builtin_prefetch((const void *)(hint >> HINT_HANDLE_SHIFT));
    if (unlikely(!lease_serving()))
        return NULL;
    const uint32_t count = peek(share->count);
    const uint16_t gate = lease_probe(share, count, entry, false);
    if (likely(gate == self->id && count == share->when_idle)) {
        if (unlikely(!lease_matches(entry, kind, start, size, key)))
            goto decline;
        poke(entry->tag, tag);
    } else if ((gate != self->id && gate != GATE_ANYONE) || *exclusive || peek(entry->tag) != tag ||
               !lease_matches(entry, kind, start, size, key)) {
        goto decline;
    }
    lease_conclude(share, count, true);
    lease_touch(entry);
    lease_count_hit(self, entry->counter);
    return entry;

decline:
    lease_conclude(share, count, false);
    return NULL;
}

ALWAYS_INLINE void lease_drop(struct holder *self, const struct entry *entry)
{
    struct share *share = &self->shares[(uint32_t)(entry - layout.entries)];
    /* Pairs with holders_count(): our use of the registration comes before its real close. */
    atomic_store_explicit(&share->count, peek(share->count) - LEASE, memory_order_release);
}

/* cache_release(), inline. */
ALWAYS_INLINE int lease_return(struct entry *entry)
{
    struct holder *self = quick_holder;
    if (unlikely(!self))
        return cache_release(entry);
    lease_drop(self, entry);
    atomic_signal_fence(memory_order_seq_cst); /* holders_fence() makes it a real one */
    return likely(peek(entry->state) == ENTRY_IDLE) ? 0 : lease_settle(entry);
}

#endif

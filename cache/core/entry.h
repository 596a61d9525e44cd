/*
 * An entry's passage through its states, and the lists that go with them. Every change of state is made here.
 * These functions need the table's lock, never drop it, and may run in a hook.
 */
#ifndef CACHE_CORE_ENTRY_H
#define CACHE_CORE_ENTRY_H

#include "cache/types.h"

/* How many entries of a partition are in the tree, and between which indexes they all lie. */
struct entry_span {
    uint32_t count, first, last;
};

/* A list is a ring of entries, known by the index of its head. It is 0 if the ring is empty. */
struct entry_lists {
    uint32_t idle_ring; /* The idle entries that are not exempt. Its head is the hand of eviction's clock. */
    uint32_t close_queue; /* The entries in ENTRY_INVALID that any thread may close, oldest first. */
    uint32_t newcomer;    /* The entry that last became idle without having been reused, or 0. */
    uint32_t linked;      /* How many entries are in the tree. */
    uint32_t closing;     /* How many are in ENTRY_CLOSING. */
    struct entry_span spans[MAX_PARTITIONS];
    struct cache_limits idle; /* The totals of the idle ring. */
    uint64_t part_bytes; /* The sizes of the entries in the tree that serve parts and pin the host's pages. */

    /* The other entries in ENTRY_INVALID, by partition, and their number. These may be read with no lock. */
    _Atomic uint32_t program_queues[MAX_PARTITIONS];
    _Atomic uint32_t program_queued;
};

extern HIDDEN struct entry_lists lists;

/* Enters a free entry, whose range, key and kind are set, into the tree and the indexes. */
void entry_set_pending(struct entry *entry);
/* Takes a pending or closing entry out of them again. */
void entry_set_free(struct entry *entry);
/* Makes a pending entry valid, and biases it to the thread that holds its first reference. */
void entry_activate(struct entry *entry, uint16_t bias_owner, uint64_t cost_ns);

void entry_allow_hits(struct entry *entry, uint16_t bias_owner);
void entry_block_hits(struct entry *entry);
/* For an entry that is in the tree. See cache/core/parts.h. */
void entry_set_serves_parts(struct entry *entry, bool serves_parts);

void entry_set_idle(struct entry *entry);
void entry_set_busy(struct entry *entry);

/* A valid entry is queued for closing, a pending one is marked, and any other is left as it is. */
void entry_invalidate(struct entry *entry, enum cause cause);
/* See `outlives_free` in struct cache_config. Without the lock, the answer needs a valid walk. */
bool entry_outlives_free(const struct entry *entry);
/* Returns the bytes of the entries that were valid until now. */
uint64_t entry_invalidate_overlapping(struct range range, enum cause cause);
/* Invalidates a valid entry, unless it is held. Then it becomes busy and this returns false. */
bool entry_try_evict(struct entry *entry, enum cause cause);
/* Invalidates a valid entry, or if it is held lets it go on serving until its last put does that. */
void entry_end_when_unheld(struct entry *entry, enum cause cause);
/* Ends a valid entry's key as soon as nobody holds it, unless it is spared. */
void entry_revoke(struct entry *entry, enum cause cause);
/* Whether a provider's own cache would keep the entry, and the program has no key to it that could matter. */
bool entry_is_spared(const struct entry *entry);
/* Queues an entry in ENTRY_INVALID_HELD again, so that its references are counted once more. */
void entry_requeue(struct entry *entry);
/* Moves an invalid entry to ENTRY_CLOSING, or if it is held to ENTRY_INVALID_HELD, and then returns false. */
bool entry_try_set_closing(struct entry *entry);

/* Puts an entry of the parent's in its place in a forked child, whose lists start empty. */
void entry_inherit(struct entry *entry);

#endif

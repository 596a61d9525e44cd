/* The table's records and their invariants. Only cache/ writes to them, except where a field says so. */
#ifndef CACHE_TYPES_H
#define CACHE_TYPES_H

#include "cache/sys.h"

enum rights {
    RIGHT_READ = 1 << 0,
    RIGHT_WRITE = 1 << 1,
    RIGHT_RECV = 1 << 2,
    RIGHT_SEND = 1 << 3,
    RIGHT_REMOTE_READ = 1 << 4,
    RIGHT_REMOTE_WRITE = 1 << 5,
    RIGHTS_REMOTE = RIGHT_REMOTE_READ | RIGHT_REMOTE_WRITE,
    RIGHTS_ALL = (1 << 6) - 1,
};

/*
 * PENDING -> BUSY <-> IDLE, and either of those -> DEAD [-> ZOMBIE] -> CLOSING -> FREE. An entry is in the
 * tree, the filter and the key index from PENDING until it is FREE again: until then its key may be valid.
 */
enum entry_state {
    ENTRY_FREE,
    ENTRY_PENDING,   /* being registered */
    ENTRY_BUSY,      /* known to be held; the close that ends the last lease takes the lock */
    ENTRY_IDLE,      /* counts against the limits; leases come and go unseen */
    ENTRY_DEAD,      /* never served again; on the dead list */
    ENTRY_ZOMBIE,    /* dead but held; its last holder closes it */
    ENTRY_CLOSING,   /* inside the back end's close */
    ENTRY_ABANDONED, /* the parent's, in a forked child */
};

/* Why an entry ended. */
enum cause {
    CAUSE_NONE,
    CAUSE_FREED,
    CAUSE_UNMAPPED,
    CAUSE_EVICTED,
    CAUSE_EXPIRED,
    CAUSE_CLOSED,
    CAUSE_FLUSHED,
    CAUSE_DISPLACED, /* another request wanted its key */
    CAUSE_ABSORBED,  /* by a wider entry */
    CAUSE_COUNT,
};

/* Who may take a lease with no lock: nobody, anyone, or the thread with this id alone. */
enum { GATE_SHUT = 0, GATE_ANYONE = UINT16_MAX };

/* A hit sets all these bits; eviction and the idle timeout each wear their own down. */
enum { USE_TICKS = 0x0f, USE_REFERENCED = 0x40, USE_EVER = 0x80, TICKS_PER_TIMEOUT = 8 };
enum { USE_FRESH = USE_EVER | USE_REFERENCED | TICKS_PER_TIMEOUT };

enum { FRONT_WORDS = 8 };

/* One real registration. Entries link by index and their storage is never given back, so a stale link is safe
 * to follow. */
struct entry {
    /* What a hit and a close read. It changes only while the gate is shut, but for `tag`, `state` and `use`.
     */
    _Alignas(64) _Atomic uintptr_t start;
    _Atomic uintptr_t end;
    _Atomic uint64_t key; /* 0 unless the program chooses keys */
    _Atomic(void *) handle;
    _Atomic(void *) tag;   /* holders with different tags never share; a sole holder may change it */
    _Atomic uint16_t kind; /* see kind_of() */
    uint16_t counter;      /* hit_counter() for a request of its whole range */
    _Atomic uint16_t gate;
    _Atomic uint8_t state;
    _Atomic uint8_t use;
    void *front[FRONT_WORDS]; /* the front end's own; its first two words share the cache line above */

    _Atomic uintptr_t reach; /* the greatest `end` in its subtree */
    _Atomic uint32_t child[2], parent;
    uint32_t previous, next; /* on the idle ring, the dead ring or the free list */
    uint32_t next_keyed;
    uint64_t born_ns;
    uint64_t stamp; /* the front end's own */
    uint16_t owner; /* the gate's value when open */
    uint8_t height;
    uint8_t cause;
    uint8_t moves;  /* times it changed owner */
    bool writable;  /* asked for with remote write */
    bool idled;     /* has outlived a close */
    bool kept;      /* exempt from limits and the timeout, and so off the idle ring */
    bool returning; /* its range was evicted not long ago */
};

/* Registrations that can stand in for each other: one domain, and one set of the attributes that must be
 * equal. */
struct space {
    /* Returns 0 or an error. Called with no lock held, from any thread. */
    int (*close)(const struct space *space, struct entry *entry);
    const void *domain; /* keys are unique within it */
    uintptr_t salt; /* for the hints: any number that tells it from the others, and that a hit has at hand */
    bool pins;
    bool keyed;                     /* the program chooses the keys */
    bool exclusive;                 /* one holder at a time */
    bool lazy;                      /* entries outlive their last close */
    _Atomic uint8_t private_rights; /* requests with any of these get exactly what they ask for */
    uint32_t id;                    /* set by cache_space_open() */
};

enum { INDEX_BITS = 22, MAX_ENTRIES = 1 << INDEX_BITS, MAX_SPACES = 1 << 10, HIT_CLASSES = 12 };

static inline uint16_t kind_of(const struct space *space, uint32_t rights)
{
    return (uint16_t)(space->id << 6 | rights);
}

/* Class 0 holds sizes from 1 to 4 KiB, each next class four times more, and the last all the rest. */
static inline uint32_t size_class(size_t size)
{
    return (uint32_t)smaller((log2_of((size - 1) | 2048) - 10) / 2, HIT_CLASSES - 1);
}

static inline uint16_t hit_counter(uint32_t space_id, uint32_t class)
{
    return (uint16_t)(space_id * HIT_CLASSES + class);
}

static inline struct range entry_range(const struct entry *entry)
{
    return (struct range){peek(entry->start), peek(entry->end)};
}

/*
 * One thread's share of an entry's leases, written by that thread alone. A lease is 2, and the count is odd
 * while the thread decides whether to take one. A lease may be returned by another thread, so only the sum
 * over all threads means anything; counts wrap and are never reset.
 */
struct share {
    _Atomic uint32_t count;
    uint32_t when_idle; /* for the owner: a value of `count` that proves that nobody holds the entry */
};

enum { PROBING = 1, LEASE = 2 };

/* A thread that uses the table. The record, with its entries, passes to a later thread when this one ends. */
struct holder {
    uint16_t id;
    bool vacant;
    _Atomic uint64_t stalled_ns; /* when another thread last gave up waiting for its probe */
    /* Offset so that the first counters and shares, which a hit writes, do not alias the page starts that it
     * reads. */
    _Alignas(1024) _Atomic uint64_t hits[MAX_SPACES * HIT_CLASSES + 128]; /* by hit_counter() */
    struct share shares[];                                                /* by entry index */
};

enum fit { FIT_EXACT, FIT_SAME_START, FIT_COVER };

struct request {
    const struct space *space;
    struct range range;
    uint64_t key;
    void *tag;
    uint8_t rights;
    uint8_t spare_rights; /* those that the entry may have beyond `rights` */
    enum fit fit;
};

#endif

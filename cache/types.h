/* The table's records and their invariants. Only cache/ writes to them, except where a field says so. */
#ifndef CACHE_TYPES_H
#define CACHE_TYPES_H

#include "base/atomics.h"
#include "base/range.h"

enum rights {
    RIGHT_READ = 1 << 0,
    RIGHT_WRITE = 1 << 1,
    RIGHT_RECV = 1 << 2,
    RIGHT_SEND = 1 << 3,
    RIGHT_REMOTE_READ = 1 << 4,
    RIGHT_REMOTE_WRITE = 1 << 5,
    RIGHTS_REMOTE = RIGHT_REMOTE_READ | RIGHT_REMOTE_WRITE,
    RIGHTS_BITS = 6,
    RIGHTS_ALL = (1 << RIGHTS_BITS) - 1,
};

/*
 * docs/architecture.md has a picture of these states. An entry is in the tree, the filter and the key index
 * from PENDING until it is FREE again, because until then its key may be valid.
 */
enum entry_state {
    ENTRY_FREE,
    ENTRY_PENDING,      /* It is being registered. */
    ENTRY_BUSY,         /* It is known to be held. The put of its last reference takes the lock. */
    ENTRY_IDLE,         /* It counts against the limits. References come and go without the table knowing. */
    ENTRY_INVALID,      /* It is never served again, and is queued for closing. */
    ENTRY_INVALID_HELD, /* It is invalid but still held, so its last holder closes it. */
    ENTRY_CLOSING,      /* It is inside the back end's close. */
    ENTRY_ABANDONED,    /* This is a forked child, and the registration is the parent's. */
};

/* Why an entry was invalidated. */
enum cause {
    CAUSE_NONE,
    CAUSE_FREED,
    CAUSE_UNMAPPED,
    CAUSE_EVICTED,
    CAUSE_EXPIRED,
    CAUSE_CLOSED,
    CAUSE_FLUSHED,
    CAUSE_DISPLACED, /* Another request wanted its key. */
    CAUSE_ABSORBED,  /* A wider entry took its place. */
    CAUSE_CANCELLED, /* This and the next three revoke a key. */
    CAUSE_ENDPOINT_CLOSED,
    CAUSE_FAILED,
    CAUSE_LONG_HOLD,
    CAUSE_ALLOCATED,       /* A new heap block lies on it, so it counts as freed. */
    CAUSE_WRITE_PROTECTED, /* Its pages stay, but a new registration might be refused. */
    CAUSE_UNPINNING,       /* Its pages stay, but no region may be open on them on our account. */
    CAUSE_DECLARED,        /* The program or a driver says that it has gone, so it counts as freed. */
    CAUSE_COUNT,
};

/* A bias owner is the id of the one thread that may get references without the lock, or one of these. */
enum { BIAS_NOBODY = 0, BIAS_ANYONE = UINT16_MAX };

/*
 * A hit sets an entry's `use` to USE_FRESH. The idle timeout counts the ticks down, eviction clears
 * USE_REFERENCED, and the search for long holds clears USE_REQUESTED, as does a free under a subscription.
 */
enum {
    USE_TICKS = 0x0f,
    USE_REQUESTED = 0x20,
    USE_REFERENCED = 0x40,
    USE_EVER = 0x80,
    TICKS_PER_TIMEOUT = 8
};
enum { USE_FRESH = USE_EVER | USE_REFERENCED | USE_REQUESTED | TICKS_PER_TIMEOUT };

/*
 * What decides whether a reference can be had, and what its put must do. It is read without the lock.
 *
 * The number of references is `owner_count`, less `foreign_puts`, plus each sharer's own count. Each may wrap
 * around, since only that sum means anything.
 */
struct entry_ref {
    _Atomic uint32_t owner_count;  /* The bias owner's gets less its puts. Only that thread writes it. */
    _Atomic uint32_t foreign_puts; /* The puts of threads that have no count of their own. */
    _Atomic uint16_t bias_owner;
    _Atomic uint8_t state; /* enum entry_state */
    _Atomic uint8_t use;
};

/* An entry's place in the tree. It is written under the lock, and walks read it without. */
struct entry_node {
    _Atomic uintptr_t reach; /* The greatest `end` in its subtree. */
    _Atomic uint32_t child[2], parent;
    uint8_t height;
    _Atomic bool tag_is_key;
};

/* The lock guards the four structures that follow. */
struct entry_links {
    uint32_t previous, next; /* On the idle ring, the close queue or the free list. */
    uint32_t next_keyed;     /* In the key index. */
};

struct entry_bias {
    _Atomic uint32_t sharers; /* A thread sets its `sharer_bit` before it first gets a shared entry. */
    uint16_t owner; /* The bias owner while hits are allowed, and the last one while they are blocked. */
    uint8_t moves;  /* How often it has passed to another thread. */
    /* It may serve a request for a part of its range. Hits read this. See cache/core/parts.h. */
    _Atomic bool serves_parts;
};

struct entry_policy {
    uint64_t registered_ns;
    /* Why it is to be invalidated once it is no longer pending or no longer held, or CAUSE_NONE. */
    uint8_t pending_cause;
    bool remote_write;        /* It was asked for with remote write. */
    bool outlived_close;      /* The program has closed it at least once. */
    bool exempt;              /* The limits and the timeout pass it by, so it is never on the idle ring. */
    bool remote;              /* Its key lets a peer in, so it is on the remote list while it is valid. */
    _Atomic bool key_shown;   /* The program has asked for remote rights on it. A holder sets this. */
    bool returning : 1;       /* Its range was evicted not long ago. */
    bool known_unheld : 1;    /* It has been found idle since its last request. */
    bool child_may_close : 1; /* It is abandoned, but would be the child's to close without fimrc. */
    bool irreplaceable : 1;  /* Its pages have been write-protected, so they might not be registered again. */
    bool awaits_program : 1; /* It has been queued for a close that only the program may make. */
    bool subscription;       /* It holds no registration. See cache/subscriptions.h. */
};

struct entry_remote {
    uint32_t previous, next;
    uint16_t quiet_periods; /* How often the reaper has looked at it since its last request. */
    uint16_t long_hold_periods;
};

enum { FRONT_WORDS = 8 };

/* One real registration. Entries link by index and are never unmapped, so a stale link is safe to follow. */
struct entry {
    /* A hit compares these with the request. Only a context in `tag` may change while hits are allowed. */
    _Alignas(64) _Atomic uintptr_t start;
    _Atomic uintptr_t end;
    _Atomic(void *) handle;
    /*
     * Where every entry has one holder at a time, this is the key that the program chose, or 0. Elsewhere it
     * is the holders' context. Holders with different contexts never share, and a sole holder may change it.
     */
    _Atomic uint64_t tag;
    _Atomic uint16_t kind; /* See kind_of(). */
    uint16_t counter;      /* hit_counter() for a request of the whole range. */

    struct entry_ref ref;

    /* These belong to the front end. The first two words share a cache line with the fields above. */
    void *front[FRONT_WORDS];
    uint64_t front_stamp; /* A subscription has no front end, and cache/subscriptions.c sets it. */

    struct entry_node node;
    struct entry_links links;
    struct entry_bias bias;
    struct entry_remote remote;
    struct entry_policy policy;
};

/* Who may call a partition's close. */
enum closer {
    CLOSER_ANY_THREAD,
    CLOSER_BY_THREADING,  /* Only a provider's rule says this. The domain's threading level then decides. */
    CLOSER_PROGRAM_CLOSE, /* The program's thread, within its own close of a region of that domain. */
    CLOSER_PROGRAM_CALL,  /* The same, and within its registrations too. */
};

/* In a set of rights compared with requests, this stands for every request, even one with no rights. */
enum { ANY_REQUEST = 1 << RIGHTS_BITS };

/* Registrations that can stand in for each other: those of one domain with one set of attributes. */
struct partition {
    /* The back end's close. It returns 0 or an error, and is called with no lock held. */
    int (*close)(const struct partition *partition, struct entry *entry);
    /* The allocator's hooks ask it, under the table's lock, whether to spare an entry. It may be NULL. */
    bool (*outlives)(struct entry *entry, struct range range, enum cause cause);
    const void *domain;               /* Keys are unique within it. */
    uintptr_t salt;                   /* Any number that a hit has at hand and that tells partitions apart. */
    bool pins;                        /* Its registrations pin pages. */
    bool pins_host_pages;             /* Those pages are the host's, and not a GPU's. */
    bool keyed;                       /* The program chooses the keys. */
    bool lazy;                        /* An entry outlives its last put. */
    bool hides_keys;                  /* Only a layer such as rxm has its keys, and never the program. */
    _Atomic uint8_t private_rights;   /* A request with any of these gets exactly what it asks for. */
    _Atomic uint8_t exclusive_rights; /* A request with any of these shares its entry with no other holder. */
    uint8_t remote_rights;            /* An entry with any of these lets a peer in, and may be revoked. */
    _Atomic bool pinned_anyway;       /* Without fimrc a provider's cache would keep its regions. */
    enum closer closer;
    uint32_t id; /* cache_partition_open() sets it. */
};

enum { INDEX_BITS = 22, MAX_ENTRIES = 1 << INDEX_BITS, MAX_PARTITIONS = 1 << 10, HIT_CLASSES = 12 };

/* A kind is a partition and a set of rights in one number, so that a hit compares both at once. */
static inline uint16_t kind_of(const struct partition *partition, uint32_t rights)
{
    return (uint16_t)(partition->id << RIGHTS_BITS | rights);
}

/* Class 0 holds sizes up to 4 KiB, each next class sizes up to four times more, and the last all the rest. */
static inline uint32_t size_class(size_t size)
{
    const uint32_t log2_size = log2_floor((size - 1) | 2048);

    return (uint32_t)min_u64((log2_size - 10) / 2, HIT_CLASSES - 1);
}

static inline uint16_t hit_counter(uint32_t partition_id, uint32_t class)
{
    return (uint16_t)(partition_id * HIT_CLASSES + class);
}

static inline struct range entry_range(const struct entry *entry)
{
    return (struct range){load_relaxed(entry->start), load_relaxed(entry->end)};
}

static inline uint64_t entry_key(const struct entry *entry)
{
    return load_relaxed(entry->node.tag_is_key) ? load_relaxed(entry->tag) : 0;
}

static inline uint8_t entry_rights(const struct entry *entry)
{
    return load_relaxed(entry->kind) & RIGHTS_ALL;
}

static inline enum entry_state entry_state(const struct entry *entry)
{
    return load_relaxed(entry->ref.state);
}

_Static_assert(offsetof(struct entry, front) == 48 && sizeof(struct entry) == 192,
               "a hit reads one cache line");

/* What a thread needs to use the table. A later thread inherits it, with its biased entries. */
struct thread_context {
    uint16_t id;
    uint32_t sharer_bit; /* It is 0 if the thread has no `sharer_counts`, and shares only under the lock. */
    _Atomic(const struct entry *) acquiring; /* The entry to which it may be about to take a reference. */
    uint64_t stalled_ns; /* When another thread last gave up waiting for this one to finish acquiring. */
    /* A hit writes these arrays and reads the starts of pages. The offsets keep the two from aliasing. */
    _Alignas(1024) _Atomic uint64_t hits[MAX_PARTITIONS * HIT_CLASSES + 128]; /* By hit_counter(). */
    _Atomic uint32_t sharer_counts[]; /* Its gets less its puts of each shared entry, by the entry's index. */
};

/* How an entry's range must relate to the request's. */
enum fit { FIT_EXACT, FIT_SAME_START, FIT_COVER };

struct request {
    const struct partition *partition;
    struct range range;
    uint64_t key;
    void *mr_context;
    uint8_t rights;
    uint8_t spare_rights; /* The entry may have these beyond `rights`. */
    enum fit fit;
    bool always_shares;  /* The partition's `exclusive_rights` do not apply to it. */
    bool tried_unlocked; /* The front end has called cache_get_unlocked() already. */
    uint64_t cost_ns;    /* The time that the provider took to register it, once it has. */
};

struct cache_limits {
    uint64_t bytes, regions; /* These count idle entries. */
    uint64_t pinned_bytes;   /* The same bytes in whole pages, in the partitions that pin. */
    uint64_t spared_regions; /* `pinned_bytes` does not apply while no more than so many are idle. */
};

struct cache_config {
    uint32_t capacity; /* Entries, held ones included. It is at most MAX_ENTRIES. */
    uint64_t idle_timeout_ns;
    bool expires_all; /* Otherwise the timeout spares what a provider's cache would keep, but for its keys. */
    /* What a provider's cache would keep outlives a free. The allocator's mapping calls must all be seen. */
    bool outlives_free;
    /* An entry that lets a peer in is revoked once it has been held this long, or NEVER. */
    uint64_t long_hold_ns;
    bool no_membarrier;                  /* Act as if the kernel had refused membarrier. */
    void (*free_block)(void *block);     /* Ends a block's quarantine. */
    uint64_t (*chores)(uint64_t now_ns); /* The reaper runs it on waking. It returns when to run it next. */
    /* Whether the entries that serve parts may pin so many bytes of the host. It is called under the lock. */
    bool (*parts_may_pin)(uint64_t bytes);
};

struct cache_stats {
    uint64_t ended[CAUSE_COUNT];
    uint64_t peak_idle_bytes, peak_idle_regions;
    uint64_t refetched_bytes, refetched_regions;
    uint64_t writable_kept;
    uint64_t close_ns;
};

/* What lay nearest to a request that missed. A later value is nearer. */
enum near { NEAR_NOTHING, NEAR_NARROWER, NEAR_WIDER, NEAR_OTHER_RIGHTS, NEAR_OTHER_KEY, NEAR_IN_USE };

struct miss {
    enum near near;
    enum cause past; /* Why the last entry at this address was invalidated. */
    bool repeated;   /* This address has been asked for before. */
    bool admitted;   /* It is false while entries keep being invalidated unused. */
    bool new_key;    /* The program takes a new key for each request, and this is one of them. */
};

#endif

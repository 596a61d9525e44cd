/*
 * The protocol of cache/, for one entry that serves two buffers in turn. Each inline has the name and the steps
 * of its C function. STEP(X) is false in the run that takes step X out; `check` lists them.
 *
 * Properties: no hit is stale or has a revoked key, no registration is closed while held, a revocation closes what
 * is not held before it returns, and at the end nothing invalid is open.
 * Left out: tags, rights, the mask of sharers, the resetting of counts, the tree's own sequence lock, overflow of the
 * queue and the brackets, and fork.
 */
#define THREADS 4
#define REAPER 3
#define me (_pid - 1)

/* Places. FILTER stands for the filter and the tree, and PAGES counts the times that buffer 0 was replaced. */
#define BIAS_OWNER 0
#define STATE 1
#define RANGE 2
#define FILTER 3
#define SERVING 4
#define CHANGE 5
#define PAGES 6
#define REFCOUNT 7 /* one for each program thread: its count as a sharer, and whether it is acquiring */
#define USE 10  /* likewise: a holder's last access to its registration */
#define OWNER_COUNT 13
#define FOREIGN_PUTS 14
#define PLACES 15
#define REFCOUNTS (7 << REFCOUNT)
#define ENTRY_COUNTS (BIT(OWNER_COUNT) | BIT(FOREIGN_PUTS))
#define HIT_PLACES (BIT(PAGES) | BIT(SERVING) | BIT(BIAS_OWNER) | BIT(RANGE) | BIT(STATE) | BIT(OWNER_COUNT))
#define SELF (me + 1)
byte locked; /* its holder's SELF */
hidden short unused; /* a bit for the refcount of each thread whose script has no reference */
#define QUIET_PLACES (unused | BIT(REFCOUNT + me) | (locked == SELF) * (BIT(SERVING) - 1))
#include "memory.pml"

#define FREE 0
#define PENDING 1
#define BUSY 2
#define IDLE 3
#define INVALID 4
#define INVALID_HELD 5
#define CLOSING 6
#define LIVE (OWN(STATE) == BUSY || OWN(STATE) == IDLE)

#define NOBODY 0
#define ANYONE 15
#define REF_ACQUIRING 1
#define REF_ONE 2

#define STEP(name) (without != name)
byte without;
bool revoking; /* Keys are counted only where a script revokes, which saves states elsewhere. */
bool need_fence, exclusive, eager; /* no membarrier; one holder at a time; FIMRC_MODE=share */

bool bell, asleep, queued, events_unread;
byte owner; /* under the lock, like the next three */
bool ever_shared;
bool unfenced, touched, vacant[THREADS];

/* The truth, which only the assertions read. */
bool open;
byte held, pinned_buffer, pinned_pages;
#define NO_KEY 255
byte key, revoked_key = NO_KEY; /* Each registration has the next key, from 1. */

/* cache/core/entry.c and lock.c */

inline entry_block_hits() {
    store(BIAS_OWNER, NOBODY, RELAXED); unfenced = true
}

inline entry_allow_hits(to) {
    owner = to; ever_shared = ever_shared || owner == ANYONE; store(BIAS_OWNER, owner, ORDERED)
}

inline entry_invalidate() {
    if
    :: OWN(STATE) == PENDING -> touched = STEP(MARK_PENDING)
    :: LIVE ->
        if
        :: STEP(BLOCK_ON_INVALIDATE) -> entry_block_hits()
        :: else
        fi;
        store(STATE, INVALID, RELAXED);
        unfenced = true
    :: else
    fi
}

inline entry_invalidate_overlapping() {
    if
    :: OWN(RANGE) == 0 -> entry_invalidate()
    :: else
    fi
}

inline lock_take() {
    locked = SELF;
    core[me].reads = (BIT(USE) - 1) | ENTRY_COUNTS;
    drain(me);
    refresh(me, ALL_PLACES)
}

inline table_unlock() {
    give_way_if(core[me].length);
    drain(me);
    locked = 0;
    will_read((me == REAPER -> 0 : HIT_PLACES))
}

inline table_lock() {
    will_read(0);
    await(!locked);
    lock_take();
    if
    :: queued && STEP(DRAIN_QUEUE) ->
        entry_invalidate_overlapping();
        queued = false; add_atomically(SERVING, -STEP(DIVERT));
        bell = bell || OWN(STATE) == INVALID
    :: else
    fi
}

inline entry_set_free() {
    store(FILTER, 0, RELAXED); store(STATE, FREE, RELAXED); touched = false; owner = 0
}

/* cache/core/refcount.c */

inline refcount_sum() {
    load(seen, FOREIGN_PUTS, ORDERED); sum = (16 - seen) & 15;
    load(seen, OWNER_COUNT, ORDERED); sum = (sum + seen) & 15;
    seen = 0; other = 0;
    do
    :: other < REAPER && ever_shared ->
        load(seen, REFCOUNT + other, ORDERED);
        sum = (sum + (seen & ~REF_ACQUIRING)) & 15; other++;
        seen = 0
    :: else -> sum = (sum < 8 -> sum : 0); other = 0; break
    od
}

inline await_all_acquires() {
    other = 0;
    do
    :: other < REAPER && STEP(AWAIT_ACQUIRING) && (owner == ANYONE || owner == other + 1) ->
        load(seen, REFCOUNT + other, ORDERED);
        other = other + !(seen & REF_ACQUIRING); seen = 0
    :: other < REAPER && !(STEP(AWAIT_ACQUIRING) && (owner == ANYONE || owner == other + 1)) -> other++
    :: other == REAPER -> other = 0; break
    od
}

inline fence_all_threads() {
    fence();
    if
    :: !need_fence && STEP(MEMBARRIER) -> membarrier()
    :: else
    fi;
    unfenced = false
}

/* Leaves its answer in `sum`. */
inline refcount_is_held() {
    sum = 1;
    if
    :: owner == SELF || (owner != ANYONE && vacant[owner - 1]) -> refcount_sum()
    :: else
    fi;
    if
    :: sum ->
        if
        :: unfenced -> fence_all_threads()
        :: else
        fi;
        await_all_acquires();
        refcount_sum()
    :: else
    fi
}

/* cache/core/close.c */

inline close_entry() {
    refcount_is_held();
    if
    :: sum && STEP(COUNT_BEFORE_CLOSE) -> store(STATE, INVALID_HELD, RELAXED); sum = 0
    :: else ->
        store(STATE, CLOSING, RELAXED); sum = 0; table_unlock();
        await(true);
        d_step {
            assert(open && !held && !buffered[USE] && !buffered[USE + 1] && !buffered[USE + 2]);
            open = false; pinned_buffer = 0; pinned_pages = 0
        }
        table_lock();
        entry_set_free()
    fi
}

inline close_queued() {
    if
    :: OWN(STATE) == INVALID -> close_entry()
    :: else
    fi
}

inline entry_try_evict() {
    store(STATE, BUSY, RELAXED); entry_block_hits();
    refcount_is_held();
    if
    :: sum -> sum = 0; entry_allow_hits(owner)
    :: else -> entry_invalidate()
    fi
}

/* cache/hit.h and lookup.c. Where holders may not share, the model lets only the owner get one. */

inline add_to_owner_count(amount, order) {
    load(seen, OWNER_COUNT, RELAXED); store(OWNER_COUNT, seen + (amount), order); seen = 0
}

inline try_get() {
    give_way_if(locked != SELF);
    if
    :: STEP(MARK_ACQUIRING) -> store(REFCOUNT + me, count + REF_ACQUIRING, RELAXED)
    :: else
    fi;
    fence_if(need_fence && STEP(ACQUIRE_FENCE));
    load(seen, BIAS_OWNER, ORDERED);
    got = seen == SELF || seen == ANYONE || (seen != NOBODY && !STEP(CHECK_OWNER));
    other = seen == ANYONE; seen = 0;
    if
    :: got && STEP(CHECK_RANGE) -> load(seen, RANGE, RELAXED); got = seen == buffer; seen = 0
    :: else
    fi;
    if
    :: got && other -> count = (count + REF_ONE) & 15
    :: got && !other -> add_to_owner_count(REF_ONE, RELAXED)
    :: else
    fi;
    other = 0;
    store(REFCOUNT + me, count, STEP(END_ACQUIRE_RELEASE));
    held = held + got;
    assert(!got || (open && pinned_buffer == buffer && pinned_pages >= known && key != dead_key))
}

inline rebias() {
    if
    :: STEP(BLOCK_TO_REBIAS) -> entry_block_hits()
    :: else -> unfenced = true
    fi;
    refcount_is_held();
    if
    :: !exclusive && (sum || owner == ANYONE || !vacant[owner - 1]) -> entry_allow_hits(ANYONE)
    :: exclusive && sum -> entry_allow_hits(owner)
    :: else -> entry_allow_hits(SELF)
    fi;
    sum = 0
}

inline get_under_lock() {
    will_read(0);
    if
    :: events_unread && STEP(AWAIT_EVENTS) -> await(!events_unread)
    :: else
    fi;
    table_lock();
    try_get();
    if
    :: !got && LIVE && owner != SELF && OWN(RANGE) == buffer -> rebias(); try_get()
    :: else
    fi;
    table_unlock()
}

inline cache_get() {
    load(seen, SERVING, STEP(SERVING_ACQUIRE));
    if
    :: seen == 0 -> try_get()
    :: else -> seen = 0
    fi;
    if
    :: !got -> get_under_lock()
    :: else
    fi
}

/* cache/insert.c. A request that gets no entry is registered uncached, which needs no model. */

inline make_pending() {
    store(RANGE, buffer, RELAXED); store(STATE, PENDING, RELAXED); store(FILTER, buffer + 1, RELAXED);
    fence_if(STEP(MISS_FENCE));
    load(seen, CHANGE, ORDERED);
    if
    :: seen && buffer == 0 && STEP(BRACKET) -> entry_set_free()
    :: else -> got = true
    fi;
    seen = 0
}

inline cache_insert_commit() {
    table_lock();
    if
    :: touched -> entry_set_free(); got = false; open = false
    :: else ->
        add_to_owner_count(REF_ONE, RELAXED);
        store(STATE, BUSY, ORDERED);
        entry_allow_hits(SELF);
        held++
    fi;
    table_unlock()
}

inline miss() {
    table_lock();
    if
    :: close_queued()
    :: skip /* other dead entries came first */
    fi;
    if
    :: OWN(STATE) == FREE -> make_pending()
    :: else
    fi;
    table_unlock();
    if
    :: got ->
        load(pinned_pages, PAGES, RELAXED); pinned_buffer = buffer; open = true; key = key + revoking;
        cache_insert_commit()
    :: else
    fi
}

/* cache/put.c */

inline finish_under_lock() {
    if
    :: OWN(STATE) == BUSY && eager -> entry_try_evict(); seen = OWN(STATE) == INVALID
    :: OWN(STATE) == BUSY && !eager ->
        refcount_sum();
        if
        :: sum -> sum = 0
        :: else -> store(STATE, IDLE, RELAXED)
        fi
    :: else -> seen = OWN(STATE) == INVALID || OWN(STATE) == INVALID_HELD
    fi;
    if
    :: seen -> seen = 0; close_entry()
    :: else
    fi
}

inline cache_finish_put() {
    will_read(HIT_PLACES | REFCOUNTS | ENTRY_COUNTS);
    fence_if(STEP(PUT_FENCE));
    refcount_sum();
    will_read(HIT_PLACES);
    if
    :: sum -> sum = 0
    :: else -> table_lock(); finish_under_lock(); table_unlock()
    fi
}

inline cache_put() {
    await(true);
    store(USE + me, 0, RELAXED);
    held--;
    load(seen, BIAS_OWNER, RELAXED);
    if
    :: seen == SELF || (seen != NOBODY && seen != ANYONE && !STEP(FOREIGN_PUT)) ->
        add_to_owner_count(16 - REF_ONE, STEP(DROP_RELEASE))
    :: seen == ANYONE -> count = (count + 16 - REF_ONE) & 15; store(REFCOUNT + me, count, STEP(DROP_RELEASE))
    :: else -> add_atomically(FOREIGN_PUTS, REF_ONE)
    fi;
    fence_if(need_fence && STEP(CLOSE_FENCE));
    load(seen, STATE, RELAXED); seen = seen != IDLE && STEP(READ_STATE);
    if
    :: seen -> seen = 0; cache_finish_put()
    :: else
    fi
}

/* cache/revoke.c */

inline cache_revoke() {
    table_lock();
    if
    :: LIVE -> entry_invalidate(); dead_key = key
    :: else
    fi;
    table_unlock();
    table_lock();
    if
    :: STEP(CLOSE_ON_REVOKE) -> close_queued()
    :: else
    fi;
    do
    :: OWN(STATE) == CLOSING && STEP(AWAIT_CLOSE) -> table_unlock(); await(memory[STATE] != CLOSING); table_lock()
    :: else -> break
    od;
    assert(!open || key != dead_key || OWN(STATE) == INVALID_HELD);
    table_unlock();
    revoked_key = dead_key; dead_key = NO_KEY
}

/* cache/invalidate.c, and its callers in hooks/ */

inline cache_invalidate() {
    load(seen, FILTER, RELAXED);
    will_read(0);
    if
    :: seen == 1 ->
        seen = 0;
        await(true);
        if
        :: !locked ->
            lock_take();
            entry_invalidate_overlapping();
            seen = OWN(STATE) == INVALID;
            table_unlock();
            will_read(0);
            await(true);
            bell = bell || (seen && STEP(WAKE_ON_INVALIDATE)); seen = 0
        :: locked ->
            add_atomically(SERVING, STEP(DIVERT));
            await(true);
            queued = true;
            await(true);
            bell = bell || STEP(WAKE_ON_QUEUE)
        fi
    :: else -> seen = 0
    fi
}

inline unmap_through_hook() {
    will_read(BIT(FILTER));
    store(CHANGE, 1, ORDERED);
    fence_if(STEP(CHANGE_FENCE));
    cache_invalidate();
    await(true);
    store(PAGES, 1, RELAXED);
    store(CHANGE, 0, STEP(CHANGE_RELEASE))
}

/* The userfaultfd watcher: reading the event lets the unmapping thread run on. */
inline unmap_behind_libc() {
    will_read(BIT(FILTER));
    await(true);
    events_unread = true;
    add_atomically(SERVING, STEP(DIVERT_FOR_EVENTS));
    store(PAGES, 1, ORDERED); fence();
    cache_invalidate();
    add_atomically(SERVING, -STEP(DIVERT_FOR_EVENTS));
    await(true);
    events_unread = false
}

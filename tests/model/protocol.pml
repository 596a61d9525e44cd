/*
 * The protocol of cache/, for one entry that serves two buffers in turn. Each inline has the name and the steps
 * of its C function. STEP(X) is false in the run that takes step X out; `check` lists them.
 *
 * Properties: no hit is stale, no registration is closed while held, and at the end nothing dead is open.
 * Left out: keys, tags, rights, the tree's own sequence lock, overflow of the queue and the brackets, and fork.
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
#define REFCOUNT 7 /* one for each program thread */
#define USE 10  /* likewise: a holder's last access to its registration */
#define PLACES 13
#define REFCOUNTS (7 << REFCOUNT)
#define HIT_PLACES (BIT(PAGES) | BIT(SERVING) | BIT(BIAS_OWNER) | BIT(RANGE) | BIT(STATE))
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
bool need_fence, exclusive, eager; /* no membarrier; one holder at a time; FIMRC_MODE=share */

bool bell, asleep, queued, events_unread;
byte owner; /* under the lock, like the next three */
bool unfenced, touched, vacant[THREADS];

/* The truth, which only the assertions read. */
bool open;
byte held, pinned_buffer, pinned_pages;

/* cache/core/entry.c and lock.c */

inline entry_block_hits() {
    store(BIAS_OWNER, NOBODY, RELAXED); unfenced = true
}

inline entry_allow_hits(to) {
    owner = to; store(BIAS_OWNER, owner, ORDERED)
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
    core[me].reads = BIT(USE) - 1;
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
    sum = 0; other = 0;
    do
    :: other < REAPER ->
        load(seen, REFCOUNT + other, ORDERED);
        if
        :: seen & REF_ACQUIRING && STEP(AWAIT_ACQUIRING)
        :: else -> sum = (sum + (seen & ~REF_ACQUIRING)) & 15; other++
        fi;
        seen = 0
    :: other == REAPER -> sum = (sum < 8 -> sum : 0); other = 0; break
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

inline try_get() {
    give_way_if(locked != SELF);
    if
    :: STEP(MARK_ACQUIRING) -> store(REFCOUNT + me, count + REF_ACQUIRING, RELAXED)
    :: else
    fi;
    fence_if(need_fence && STEP(ACQUIRE_FENCE));
    load(seen, BIAS_OWNER, ORDERED);
    got = seen == SELF || seen == ANYONE || (seen != NOBODY && !STEP(CHECK_OWNER));
    seen = 0;
    if
    :: got && STEP(CHECK_RANGE) -> load(seen, RANGE, RELAXED); got = seen == buffer; seen = 0
    :: else
    fi;
    count = (count + (got -> REF_ONE : 0)) & 15;
    store(REFCOUNT + me, count, ORDERED);
    held = held + got;
    assert(!got || (open && pinned_buffer == buffer && pinned_pages >= known))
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
        count = (count + REF_ONE) & 15;
        store(REFCOUNT + me, count, RELAXED);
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
        load(pinned_pages, PAGES, RELAXED); pinned_buffer = buffer; open = true;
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
    will_read(HIT_PLACES | REFCOUNTS);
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
    count = (count + 16 - REF_ONE) & 15;
    store(REFCOUNT + me, count, STEP(DROP_RELEASE));
    fence_if(need_fence && STEP(CLOSE_FENCE));
    load(seen, STATE, RELAXED); seen = seen != IDLE && STEP(READ_STATE);
    if
    :: seen -> seen = 0; cache_finish_put()
    :: else
    fi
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

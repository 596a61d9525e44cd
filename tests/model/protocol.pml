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
#define GATE 0
#define STATE 1
#define RANGE 2
#define FILTER 3
#define SERVING 4
#define CHANGE 5
#define PAGES 6
#define SHARE 7 /* one for each program thread */
#define USE 10  /* likewise: a holder's last access to its registration */
#define PLACES 13
#define SHARES (7 << SHARE)
#define LEASE_PLACES (BIT(PAGES) | BIT(SERVING) | BIT(GATE) | BIT(RANGE) | BIT(STATE))
#define SELF (me + 1)
byte locked; /* its holder's SELF */
hidden short unused; /* a bit for the share of each thread whose script has no lease */
#define QUIET_PLACES (unused | BIT(SHARE + me) | (locked == SELF) * (BIT(SERVING) - 1))
#include "memory.pml"

#define FREE 0
#define PENDING 1
#define BUSY 2
#define IDLE 3
#define DEAD 4
#define ZOMBIE 5
#define CLOSING 6
#define LIVE (OWN(STATE) == BUSY || OWN(STATE) == IDLE)

#define SHUT 0
#define ANYONE 15
#define PROBING 1
#define LEASE 2

#define STEP(name) (without != name)
byte without;
bool need_fence, exclusive, eager; /* no membarrier; one holder at a time; FIMRC_MODE=share */

bool bell, asleep, queued, events_unread;
byte owner; /* under the lock, like the next three */
bool unfenced, touched, vacant[THREADS];

/* The truth, which only the assertions read. */
bool open;
byte held, pinned_buffer, pinned_pages;

/* table.c */

inline table_shut_gate() {
    store(GATE, SHUT, RELAXED); unfenced = true
}

inline table_open_gate(to) {
    owner = to; store(GATE, owner, ORDERED)
}

inline table_kill() {
    if
    :: OWN(STATE) == PENDING -> touched = STEP(MARK_PENDING)
    :: LIVE ->
        if
        :: STEP(SHUT_ON_KILL) -> table_shut_gate()
        :: else
        fi;
        store(STATE, DEAD, RELAXED);
        unfenced = true
    :: else
    fi
}

inline kill_overlapping() {
    if
    :: OWN(RANGE) == 0 -> table_kill()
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
    will_read((me == REAPER -> 0 : LEASE_PLACES))
}

inline table_lock() {
    will_read(0);
    await(!locked);
    lock_take();
    if
    :: queued && STEP(DRAIN_QUEUE) ->
        kill_overlapping();
        queued = false; add_atomically(SERVING, -STEP(DIVERT));
        bell = bell || OWN(STATE) == DEAD
    :: else
    fi
}

inline table_remove() {
    store(FILTER, 0, RELAXED); store(STATE, FREE, RELAXED); touched = false; owner = 0
}

/* holders.c */

inline holders_count() {
    sum = 0; other = 0;
    do
    :: other < REAPER ->
        load(seen, SHARE + other, ORDERED);
        if
        :: seen & PROBING && STEP(AWAIT_PROBE)
        :: else -> sum = (sum + (seen & ~PROBING)) & 15; other++
        fi;
        seen = 0
    :: other == REAPER -> sum = (sum < 8 -> sum : 0); other = 0; break
    od
}

inline holders_fence() {
    fence();
    if
    :: !need_fence && STEP(MEMBARRIER) -> membarrier()
    :: else
    fi;
    unfenced = false
}

/* Leaves its answer in `sum`. */
inline holders_remain() {
    sum = 1;
    if
    :: owner == SELF || (owner != ANYONE && vacant[owner - 1]) -> holders_count()
    :: else
    fi;
    if
    :: sum ->
        if
        :: unfenced -> holders_fence()
        :: else
        fi;
        holders_count()
    :: else
    fi
}

/* table.c again */

inline table_close() {
    holders_remain();
    if
    :: sum && STEP(COUNT_BEFORE_CLOSE) -> store(STATE, ZOMBIE, RELAXED); sum = 0
    :: else ->
        store(STATE, CLOSING, RELAXED); sum = 0; table_unlock();
        await(true);
        d_step {
            assert(open && !held && !buffered[USE] && !buffered[USE + 1] && !buffered[USE + 2]);
            open = false; pinned_buffer = 0; pinned_pages = 0
        }
        table_lock();
        table_remove()
    fi
}

inline table_close_dead() {
    if
    :: OWN(STATE) == DEAD -> table_close()
    :: else
    fi
}

inline table_retire() {
    store(STATE, BUSY, RELAXED); table_shut_gate();
    holders_remain();
    if
    :: sum -> sum = 0; table_open_gate(owner)
    :: else -> table_kill()
    fi
}

/* lease.h and lookup.c. Where holders may not share, the model lets only the owner lease. */

inline try_lease() {
    give_way_if(locked != SELF);
    if
    :: STEP(MARK_PROBE) -> store(SHARE + me, count + PROBING, RELAXED)
    :: else
    fi;
    fence_if(need_fence && STEP(PROBE_FENCE));
    load(seen, GATE, ORDERED);
    leased = seen == SELF || seen == ANYONE || (seen != SHUT && !STEP(CHECK_OWNER));
    seen = 0;
    if
    :: leased && STEP(CHECK_RANGE) -> load(seen, RANGE, RELAXED); leased = seen == buffer; seen = 0
    :: else
    fi;
    count = (count + (leased -> LEASE : 0)) & 15;
    store(SHARE + me, count, ORDERED);
    held = held + leased;
    assert(!leased || (open && pinned_buffer == buffer && pinned_pages >= known))
}

inline take_over() {
    if
    :: STEP(SHUT_TO_MOVE) -> table_shut_gate()
    :: else -> unfenced = true
    fi;
    holders_remain();
    if
    :: !exclusive && (sum || owner == ANYONE || !vacant[owner - 1]) -> table_open_gate(ANYONE)
    :: exclusive && sum -> table_open_gate(owner)
    :: else -> table_open_gate(SELF)
    fi;
    sum = 0
}

inline lookup_locked() {
    will_read(0);
    if
    :: events_unread && STEP(AWAIT_EVENTS) -> await(!events_unread)
    :: else
    fi;
    table_lock();
    try_lease();
    if
    :: !leased && LIVE && owner != SELF && OWN(RANGE) == buffer -> take_over(); try_lease()
    :: else
    fi;
    table_unlock()
}

inline cache_lookup() {
    load(seen, SERVING, STEP(SERVING_ACQUIRE));
    if
    :: seen == 0 -> try_lease()
    :: else -> seen = 0
    fi;
    if
    :: !leased -> lookup_locked()
    :: else
    fi
}

/* miss.c. A request that gets no entry is registered uncached, which needs no model. */

inline publish() {
    store(RANGE, buffer, RELAXED); store(STATE, PENDING, RELAXED); store(FILTER, buffer + 1, RELAXED);
    fence_if(STEP(MISS_FENCE));
    load(seen, CHANGE, ORDERED);
    if
    :: seen && buffer == 0 && STEP(BRACKET) -> table_remove()
    :: else -> leased = true
    fi;
    seen = 0
}

inline cache_commit() {
    table_lock();
    if
    :: touched -> table_remove(); leased = false; open = false
    :: else ->
        count = (count + LEASE) & 15;
        store(SHARE + me, count, RELAXED);
        store(STATE, BUSY, ORDERED);
        table_open_gate(SELF);
        held++
    fi;
    table_unlock()
}

inline miss() {
    table_lock();
    if
    :: table_close_dead()
    :: skip /* other dead entries came first */
    fi;
    if
    :: OWN(STATE) == FREE -> publish()
    :: else
    fi;
    table_unlock();
    if
    :: leased ->
        load(pinned_pages, PAGES, RELAXED); pinned_buffer = buffer; open = true;
        cache_commit()
    :: else
    fi
}

/* release.c */

inline settle_locked() {
    if
    :: OWN(STATE) == BUSY && eager -> table_retire(); seen = OWN(STATE) == DEAD
    :: OWN(STATE) == BUSY && !eager ->
        holders_count();
        if
        :: sum -> sum = 0
        :: else -> store(STATE, IDLE, RELAXED)
        fi
    :: else -> seen = OWN(STATE) == DEAD || OWN(STATE) == ZOMBIE
    fi;
    if
    :: seen -> seen = 0; table_close()
    :: else
    fi
}

inline lease_settle() {
    will_read(LEASE_PLACES | SHARES);
    fence_if(STEP(SETTLE_FENCE));
    holders_count();
    will_read(LEASE_PLACES);
    if
    :: sum -> sum = 0
    :: else -> table_lock(); settle_locked(); table_unlock()
    fi
}

inline lease_return() {
    await(true);
    store(USE + me, 0, RELAXED);
    held--;
    count = (count + 16 - LEASE) & 15;
    store(SHARE + me, count, STEP(DROP_RELEASE));
    fence_if(need_fence && STEP(CLOSE_FENCE));
    load(seen, STATE, RELAXED); seen = seen != IDLE && STEP(READ_STATE);
    if
    :: seen -> seen = 0; lease_settle()
    :: else
    fi
}

/* change.c, and its callers in hooks/ */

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
            kill_overlapping();
            seen = OWN(STATE) == DEAD;
            table_unlock();
            will_read(0);
            await(true);
            bell = bell || (seen && STEP(WAKE_ON_KILL)); seen = 0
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

/*
 * Memory as aarch64 shows it, which covers x86-64.
 *
 * A store waits in its thread's buffer for any length of time. Stores to different places leave in any order,
 * but a release leaves after all that came before it. A load reads memory, or else is early: it reads the
 * thread's view, which is memory as of the thread's last acquire or fence, or its last access to that place.
 * Nobody can tell when a store left except by loading it, so stores leave only at loads and fences.
 *
 * To save states, a thread runs inside one atomic block and gives way only before a step that another thread
 * could tell from its neighbours, and its view holds only the places that it has said it will read.
 *
 * The includer defines THREADS, PLACES, `me`, and QUIET_PLACES, whose loads race with nothing just now.
 * A place has one writer at a time, and a value has 4 bits.
 */
#define DEPTH 14
#define RELAXED 0
#define ORDERED 1 /* acquire on a load, release on a store */
#define BIT(place) (1 << (place))
#define ALL_PLACES 32767 /* a literal, since spin crashes on long arguments to an inline */

typedef Core {
    short buffer[DEPTH]; /* order << 8 | place << 4 | value, oldest first */
    byte length;
    byte view[PLACES];
    short reads /* a bit for each place */
}

Core core[THREADS];
byte memory[PLACES], buffered[PLACES], writer[PLACES];
bool giving_way; /* cleared by init, after which any thread may go on */

/* The bookkeeping is in C, which keeps the verifier small. These are its arguments. */
hidden int thread_, argument_;
c_code {
    \#include "buffers.inc"
}

/* The latest value, for a place that only the lock's holder writes. */
#define OWN(place) core[me].view[place]

inline await(condition) {
    giving_way = true;
    !giving_way && (condition)
}

inline give_way_if(wanted) {
    if
    :: wanted -> await(true)
    :: else
    fi
}

inline drain(thread) {
    d_step { thread_ = thread; c_code { drain_buffer(); } }
}

inline refresh(thread, places) {
    d_step { thread_ = thread; argument_ = places; c_code { refresh_view(); } }
}

inline will_read(places) {
    d_step {
        thread_ = me; argument_ = (places) & ~core[me].reads;
        core[me].reads = places;
        c_code { refresh_view(); }
    }
}

inline store(place, value, order) {
    d_step { thread_ = me; argument_ = (order) << 8 | (place) << 4 | ((value) & 15); c_code { buffer_store(); } }
}

inline load(result, place, order) {
    if
    :: QUIET_PLACES & BIT(place)
    :: else -> await(true)
    fi;
    do
    :: buffered[place] && writer[place] != me -> d_step { argument_ = place; c_code { publish_oldest(); } }
    :: !buffered[place] || writer[place] != me -> refresh(me, (order -> ALL_PLACES : BIT(place))); break
    :: break
    od;
    assert(core[me].reads & BIT(place));
    result = core[me].view[place]
}

inline fence() {
    give_way_if(core[me].length);
    drain(me);
    refresh(me, ALL_PLACES)
}

inline membarrier() {
    await(true);
    c_code { fence_all(); }
}

inline fence_if(wanted) {
    if
    :: wanted -> fence()
    :: else
    fi
}

inline add_atomically(place, amount) {
    await(true);
    drain(me);
    memory[place] = memory[place] + amount;
    refresh(me, ALL_PLACES)
}

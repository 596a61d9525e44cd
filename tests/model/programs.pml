/*
 * Three program threads, each following a script, and the reaper. One verifier serves every run: it reads the
 * scripts, the modes and the step to take out from the environment. `check` explains the scripts' letters.
 */
#include "protocol.pml"

#define LONGEST 8
hidden byte script[REAPER * LONGEST];
byte finished;
bool started, passed, offered;

init {
    atomic {
        c_code {
            const char *letter = getenv("SCRIPTS"), *modes = getenv("MODES");
            unused = REFCOUNTS;
            for (int thread = 0, step = 0; *letter; letter++) {
                if (*letter == '|')
                    thread++, step = 0;
                else
                    script[thread * LONGEST + step++] = *letter;
                now.revoking |= *letter == 'r';
                if (*letter == 'c')
                    unused &= ~(1 << (REFCOUNT + thread));
            }
            now.without = atoi(getenv("WITHOUT"));
            now.need_fence = strstr(modes, "fences") != NULL;
            now.exclusive = strstr(modes, "exclusive") != NULL;
            now.eager = strstr(modes, "share") != NULL;
        };
        run program(); run program(); run program(); run reaper()
    }
    do
    :: d_step { giving_way -> giving_way = false }
    :: !giving_way && finished == REAPER && asleep && !bell -> break
    od;
    atomic {
        skip;
        drain(0); drain(1); drain(2);
        assert(!held && !queued && memory[SERVING] == 0);
        assert((memory[STATE] == FREE && !open) || (memory[STATE] == IDLE && !eager));
        assert(!open || key != revoked_key);
        assert(!open || pinned_buffer == 1 || pinned_pages == memory[PAGES])
    }
}

inline register() {
    will_read(HIT_PLACES);
    buffer = letter - 'a';
    dead_key = revoked_key;
    if
    :: buffer == 0 -> load(known, PAGES, ORDERED) /* a program that asks for new pages has learnt of them */
    :: else
    fi;
    cache_get();
    if
    :: !got -> miss()
    :: else
    fi;
    buffer = 0; known = 0; dead_key = NO_KEY
}

inline perform() {
    if
    :: letter == 'a' || letter == 'b' -> register()
    :: letter == 'c' && got -> got = false; will_read(HIT_PLACES); cache_put()
    :: letter == 'c' && !got
    :: letter == 'g' -> fence(); passed = got; offered = true; got = false
    :: letter == 't' -> await(offered); fence(); got = passed; passed = false
    :: letter == 'u' -> unmap_through_hook()
    :: letter == 'w' -> unmap_behind_libc()
    :: letter == 'r' -> cache_revoke()
    :: letter == 'e' ->
        table_lock();
        if
        :: OWN(STATE) == IDLE -> entry_try_evict(); close_queued()
        :: else
        fi;
        table_unlock()
    :: letter == 'l' -> table_lock(); await(true); table_unlock()
    :: letter == 'x' -> table_lock(); vacant[me] = true; table_unlock()
    :: letter == '!' -> fence(); started = true
    :: letter == '?' -> await(started); fence()
    fi
}

proctype program() {
    byte step, letter, count, seen, sum, other, buffer, known, dead_key = NO_KEY;
    bool got;

    atomic {
        do
        :: script[me * LONGEST + step] -> letter = script[me * LONGEST + step]; step++; perform()
        :: else -> break
        od;
        will_read(0);
        finished++
    }
}

proctype reaper() {
    byte seen, sum, other;

    atomic {
        do
        :: asleep = true; giving_way = true;
end:        !giving_way && bell;
            bell = false; asleep = false;
            table_lock();
            close_queued();
            table_unlock()
        od
    }
}

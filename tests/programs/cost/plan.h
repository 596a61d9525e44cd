/*
 * A generated program: a list of steps that a seed fixes. The steps stay within the program's own limits, so
 * without fimrc every call succeeds, except those that ask for too much on purpose.
 */
#ifndef TESTS_PROGRAMS_COST_PLAN_H
#define TESTS_PROGRAMS_COST_PLAN_H

#include "tests/programs/support/support.h"

enum { BUFFERS = 6, MAX_STEPS = 24, MAX_OPEN = 256, MAX_THREADS = 3 };

enum source {
    FROM_MALLOC,
    FROM_CALLOC,
    FROM_REALLOC,
    FROM_REALLOCARRAY,
    FROM_POSIX_MEMALIGN,
    FROM_ALIGNED_ALLOC,
    FROM_MEMALIGN,
    FROM_VALLOC,
    FROM_PVALLOC,
    FROM_MMAP,
    SOURCES,
};

enum action {
    ALLOCATE,  /* Gets `size` bytes from `source`, and writes to the first `touched`. */
    RELEASE,   /* Frees or unmaps the buffer. */
    RESIZE,    /* Calls realloc or mremap. */
    DISCARD,   /* Drops a mapping's pages. */
    SLICES,    /* Opens `count` regions of `length` bytes, `stride` apart, in each of `turns` rounds. */
    CYCLE,     /* In each turn allocates, registers `length` bytes and frees. Sizes fall by up to `stride`. */
    OVERREACH, /* Asks for more memory than there is. */
    FORK,
    CLOSE_ALL,
};

/* How long a slice's region stays open. */
enum hold { HOLD_BRIEFLY, HOLD_FOR_THE_ROUND, HOLD_ON };

struct step {
    enum action action;
    int buffer;
    enum source source;
    size_t size, touched;
    size_t offset, length, stride;
    int count, turns, threads;
    uint64_t access;
    enum hold hold;
    bool own_contexts;
};

struct plan {
    size_t pin_limit;     /* What the program may pin at once, or 0. */
    size_t address_limit; /* What it may allocate at once, or 0. */
    int step_count;
    struct step steps[MAX_STEPS];
};

void make_plan(uint64_t seed, struct plan *plan);
void print_plan(const struct plan *plan);

#endif

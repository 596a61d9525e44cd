/* Runs a generated program on the pin provider, and measures what it costs. */
#ifndef TESTS_PROGRAMS_COST_EXECUTE_H
#define TESTS_PROGRAMS_COST_EXECUTE_H

#include "tests/programs/cost/plan.h"

struct outcome {
    uint64_t requests, registrations, registered_bytes;
    uint64_t widened_blocks, widened_bytes; /* The buffers on which a region was wider than its request. */
    uint64_t peak_resident;                 /* In bytes, above what it was after start-up. */
    uint64_t cpu_ns;                        /* Of all threads, after start-up. */
    char fault[160]; /* The first thing that went wrong which needs no other run to compare with, or "". */
};

/* Loads the providers, which takes longer than most programs do. Call it once, and open no fabric. */
void prepare_to_execute(void);
/* Runs the seed's program in a child, which opens its own fabric. */
struct outcome execute(uint64_t seed);

#endif

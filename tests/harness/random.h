/* The tests' random generator. The caller owns the state, so each thread has a sequence that a seed fixes. */
#ifndef TESTS_HARNESS_RANDOM_H
#define TESTS_HARNESS_RANDOM_H

#include <stdint.h>
#include <stdlib.h>

/* The seed of the tests that accept one: TEST_SEED from the environment, or 1. */
static inline uint64_t test_seed(void)
{
    const char *seed = getenv("TEST_SEED");

    return seed ? strtoull(seed, NULL, 0) : 1;
}

/* This is wyrand. Any state is a good seed, and one multiplication is cheap enough for a benchmark's loop. */
static inline uint64_t next_random(uint64_t *state)
{
    *state += 0xa0761d6478bd642f;
    const unsigned __int128 product = (unsigned __int128)*state * (*state ^ 0xe7037ed1a0b428db);

    return (uint64_t)(product >> 64) ^ (uint64_t)product;
}

/* Returns a number from 0 to limit - 1, with no division. */
static inline uint64_t random_below(uint64_t *state, uint64_t limit)
{
    return (uint64_t)((unsigned __int128)next_random(state) * limit >> 64);
}

#endif

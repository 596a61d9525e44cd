/* Tests that register themselves, and their random inputs. TEST_SEED picks another sequence. */
#ifndef TESTS_UNIT_REPORT_UNIT_H
#define TESTS_UNIT_REPORT_UNIT_H

#include "tests/harness/expect.h"
#include "tests/harness/random.h"

#include <check.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

void add_unit_test(const TTest *test);

#define UNIT_TEST(name)                                                                                      \
    static void name(int unused);                                                                            \
    __attribute__((constructor)) static void add_##name(void)                                                \
    {                                                                                                        \
        static const TTest test = {#name, name, __FILE__, __LINE__};                                         \
        add_unit_test(&test);                                                                                \
    }                                                                                                        \
    static void name(int unused)

#define COUNT(array) (sizeof(array) / sizeof *(array))
#define ANY_OF(array) (array)[chance(COUNT(array))]

/* Calls random_below() on the state that these tests share. */
uint64_t chance(uint64_t below);
/* Makes a few small changes and returns the new length. */
size_t mutate(char *data, size_t length, size_t room);

#endif

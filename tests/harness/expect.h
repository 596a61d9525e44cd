/*
 * The assertions of all test code. One that holds takes no lock, allocates nothing and makes no system call,
 * so it may stand in a hook, a signal handler or a race. One that does not hold ends the test.
 */
#ifndef TESTS_HARNESS_EXPECT_H
#define TESTS_HARNESS_EXPECT_H

#include "tests/harness/clock.h"

#include <string.h>

/*
 * Each kind of executable links one definition of this function:
 *   tests/harness/expect_in_check.c   fails the running Check test, in the runner and in unit tests
 *   tests/programs/support/basics.c   prints the message and exits 1, in programs and benchmarks
 *   tests/fuzz/expect_in_fuzzer.c     prints the message and aborts, so that libFuzzer saves the input
 */
__attribute__((noreturn, format(printf, 3, 4))) void expect_failed(const char *file, int line,
                                                                   const char *format, ...);

#define FAIL(...) expect_failed(__FILE__, __LINE__, __VA_ARGS__)

/* The message is a format and its arguments, which are evaluated only on failure. */
#define EXPECT_MSG(condition, ...) ((condition) ? (void)0 : FAIL(__VA_ARGS__))

#define EXPECT(condition) EXPECT_MSG(condition, "%s", #condition)

/* EXPECT_THAT(count, <=, 3) shows both integers when it fails. */
#define EXPECT_THAT(left, relation, right)                                                                   \
    do {                                                                                                     \
        long long left_ = (long long)(left), right_ = (long long)(right);                                    \
        EXPECT_MSG(left_ relation right_, "%s %s %s, but they are %lld and %lld", #left, #relation, #right,  \
                   left_, right_);                                                                           \
    } while (0)

#define EXPECT_OK(call) EXPECT_THAT(call, ==, 0)

/* Returns a string that is safe to print. */
static inline const char *text_or_null(const char *text)
{
    return text ? text : "(null)";
}

/* Two strings are equal, and neither is NULL. */
#define EXPECT_TEXT(text, expected)                                                                          \
    do {                                                                                                     \
        const char *text_ = (text), *expected_ = (expected);                                                 \
        EXPECT_MSG(text_ &&expected_ &&strcmp(text_, expected_) == 0,                                        \
                   "%s is\n\"%.1500s\", not\n\"%.1500s\"", #text, text_or_null(text_),                       \
                   text_or_null(expected_));                                                                 \
    } while (0)

#define EXPECT_CONTAINS(text, part)                                                                          \
    do {                                                                                                     \
        const char *text_ = (text), *part_ = (part);                                                         \
        EXPECT_MSG(text_ &&strstr(text_, part_), "no \"%s\" in:\n%.3000s", part_, text_or_null(text_));      \
    } while (0)

/* This is shorter than the default idle timeout, so that expiry cannot stand in for an invalidation. */
enum { PATIENCE_MS = 5000 };

/* Polls, with no libfabric call, for long enough that only a condition that never comes true fails. */
#define EXPECT_SOON(condition)                                                                               \
    do {                                                                                                     \
        for (uint64_t deadline_ = now_ms() + PATIENCE_MS; !(condition); sleep_ms(1))                         \
            if (now_ms() > deadline_) {                                                                      \
                EXPECT(condition);                                                                           \
                break;                                                                                       \
            }                                                                                                \
    } while (0)

#endif

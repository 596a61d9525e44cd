/*
 * Assertions, which only `make DEBUG=1` evaluates. The release build never aborts. They take no lock and may
 * be used anywhere, hooks and signal handlers included.
 */
#ifndef BASE_ASSERT_H
#define BASE_ASSERT_H

#include "base/compiler.h"

#ifdef FIMRC_DEBUG
enum { DEBUG_BUILD = true };
#else
enum { DEBUG_BUILD = false };
#endif

#define ASSERT_QUOTE(line) #line
#define ASSERT_PLACE(line) __FILE__ ":" ASSERT_QUOTE(line)
#define ASSERT(condition)                                                                                    \
    do {                                                                                                     \
        if (DEBUG_BUILD && !(condition))                                                                     \
            assertion_failed("fimrc: " ASSERT_PLACE(__LINE__) ": assertion failed: " #condition "\n");       \
    } while (0)

_Noreturn void assertion_failed(const char *message);

#endif

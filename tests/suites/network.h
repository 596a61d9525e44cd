/* Launchers listen on every address, so tests run them in a network namespace that reaches nothing. */
#ifndef TESTS_SUITES_NETWORK_H
#define TESTS_SUITES_NETWORK_H

#include "tests/harness/harness.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/*
 * Runs a bash script where only `lo` is up and the host's name is localhost. It has processes of its own too,
 * so that nothing which it starts outlives it.
 */
PRINTF_LIKE static inline struct run run_isolated(const char *format, ...)
{
    /* Root keeps its right to pin memory, which a user namespace would take away. */
    const char *unshare = geteuid() == 0 ? "unshare" : "unshare --map-root-user";
    const char *spaces = "--net --uts --pid --mount-proc --kill-child";
    va_list arguments;
    char *script;

    need("ip");
    if (run_plain("%s %s true", unshare, spaces).status != 0)
        skip("no network namespace can be made here");
    va_start(arguments, format);
    EXPECT(vasprintf(&script, format, arguments) >= 0);
    va_end(arguments);
    setenv("ISOLATED_SCRIPT", script, 1);
    free(script);
    return run_plain(
        "TIMEOUT=300 %s %s bash -c 'ip link set lo up && hostname localhost && eval \"$ISOLATED_SCRIPT\"'",
        unshare, spaces);
}

#endif

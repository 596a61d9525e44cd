/* The cases of `fimrc check`, as one table in the order in which they run. The owner runs each. */
#ifndef TOOLS_CHECK_CASES_H
#define TOOLS_CHECK_CASES_H

#include "tools/check/message.h"

struct check_case {
    const char *id;    /* In JSON. */
    const char *words; /* For people. */
    struct message (*run)(const struct check_case *self);
    const struct way *way;
    size_t timed_bytes; /* If this is not 0, the case measures the time to register that much. */
    bool ends_owner;    /* The endpoint is of no use afterwards. */
};

/* If the first case fails without fimrc, the provider moves no data and nothing can be compared. */
enum { CASE_REUSE = 0, CASE_COUNT = 16 };
extern const struct check_case check_cases[CASE_COUNT];

#endif

/*
 * Advice, which is what a report's figures suggest that the user change. Each piece comes from one rule in
 * the table at the end of advice.c.
 *
 * This module owns no state, takes no lock and allocates nothing. It may be called anywhere.
 */
#ifndef SHIM_REPORT_ADVICE_H
#define SHIM_REPORT_ADVICE_H

#include "shim/config/quantity.h"
#include "shim/report/report.h"

struct advice {
    const char *id;       /* It is stable, so that scripts can rely on it. */
    const char *variable; /* The variable to set, or NULL where none would help. */
    struct words value;   /* The value to give it. */
    char text[400];
};

/* Steps through the advice that applies. Start with `*cursor` at 0. Returns false when there is no more. */
bool advice_next(const struct report *report, size_t *cursor, struct advice *advice);

#endif

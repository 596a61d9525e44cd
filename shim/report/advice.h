/* What the figures of a report support saying. Any context. */
#ifndef SHIM_REPORT_ADVICE_H
#define SHIM_REPORT_ADVICE_H

#include "shim/quantity.h"
#include "shim/report/report.h"

struct advice {
    const char *id;       /* stable, for scripts */
    const char *variable; /* NULL where no variable would help */
    struct words value;
    char text[400];
};

/* Start with *cursor at 0. False when there is no more. */
bool advice_next(const struct report *report, size_t *cursor, struct advice *advice);

#endif

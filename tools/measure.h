/* The measures by which the processes of a job are compared, as one table. */
#ifndef TOOLS_MEASURE_H
#define TOOLS_MEASURE_H

#include "shim/config/quantity.h"
#include "shim/report/report.h"

enum measure { MEASURE_HIT_RATE, MEASURE_REQUESTS, MEASURE_REAL, MEASURE_TIME, MEASURE_PEAK, MEASURE_COUNT };

/* A hit rate is in hits per million requests. It is UNMEASURED for a process that made no request. */
enum { WHOLE_RATE = 1000000 };
#define UNMEASURED UINT64_MAX

/* When a measure makes a process an outlier. */
enum outlier_rule {
    OUTLIER_NEVER,
    OUTLIER_IF_LOW,  /* Its value is `margin` or more below the median. */
    OUTLIER_IF_HIGH, /* Its value is `margin` or more above three times the median. */
};

struct measure_row {
    const char *key;   /* In JSON. */
    const char *words; /* For people. */
    struct words (*show)(uint64_t value);
    enum outlier_rule outlier;
    double margin;
};

extern const struct measure_row measure_table[MEASURE_COUNT];

void measure_report(const struct report *report, uint64_t values[MEASURE_COUNT]);
struct words measure_words(enum measure measure, uint64_t value);

#endif

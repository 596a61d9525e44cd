#include "tools/measure.h"

#include "base/clock.h"

static struct words rate_words(uint64_t rate)
{
    return share_words(rate, WHOLE_RATE);
}

const struct measure_row measure_table[MEASURE_COUNT] = {
    [MEASURE_HIT_RATE] = {"hits_per_million", "hit rate", rate_words, OUTLIER_IF_LOW, WHOLE_RATE * 0.1},
    [MEASURE_REQUESTS] = {"requests", "requests", count_words, OUTLIER_NEVER, 0},
    [MEASURE_REAL] = {"real_registrations", "real registrations", count_words, OUTLIER_IF_HIGH, 100},
    [MEASURE_TIME] = {"register_ns", "time registering", time_words, OUTLIER_IF_HIGH, 100 * MILLISECOND},
    [MEASURE_PEAK] = {"peak_idle_bytes", "peak idle bytes", size_words, OUTLIER_NEVER, 0},
};

void measure_report(const struct report *report, uint64_t values[MEASURE_COUNT])
{
    const uint64_t *totals = report->figures.totals;
    const uint64_t requests = totals[TOTAL_REQUESTS];

    values[MEASURE_HIT_RATE] = requests ? scaled(WHOLE_RATE, totals[TOTAL_HITS], requests) : UNMEASURED;
    values[MEASURE_REQUESTS] = requests;
    values[MEASURE_REAL] = requests - totals[TOTAL_HITS];
    values[MEASURE_TIME] = totals[TOTAL_REGISTER_NS];
    values[MEASURE_PEAK] = totals[TOTAL_PEAK_IDLE_BYTES];
}

struct words measure_words(enum measure measure, uint64_t value)
{
    return measure_table[measure].show(value);
}

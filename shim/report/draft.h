/*
 * A draft is a piece of advice that a rule in advice.c is writing. This module has what the rules share: the
 * thresholds above which a cause is worth advice, and the parts of the sentences.
 *
 * It owns no state, takes no lock and allocates nothing. It may be called anywhere.
 */
#ifndef SHIM_REPORT_DRAFT_H
#define SHIM_REPORT_DRAFT_H

#include "base/text.h"
#include "shim/report/advice.h"

struct draft {
    const struct report *report;
    struct advice *advice;
    struct text text; /* Writes into advice->text. */

    /* Short names for parts of the report. */
    const struct snapshot *figures;
    const uint64_t *totals, *misses, *bypasses;
    const struct options *options;
};

/* Clears the advice and gives it its id. */
struct draft draft_begin(const struct report *report, const char *id, struct advice *advice);

/* Whether this many requests, or the misses for this reason, are enough to be worth advice. */
bool draft_requests_matter(const struct draft *draft, uint64_t requests);
bool draft_misses_matter(const struct draft *draft, enum miss_reason reason);

/* These begin the text with the evidence: "40% of requests ", or "40% of misses ", and then the cause. */
void draft_cite_requests(struct draft *draft, uint64_t requests, const char *cause);
void draft_cite_misses(struct draft *draft, enum miss_reason reason, const char *cause);

/* Ends the sentence with ": set VARIABLE=value.", and adds what that will cost. */
void draft_recommend(struct draft *draft, const char *variable, const char *value, const char *cost);

#endif

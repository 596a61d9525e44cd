/* The rules by which the figures of two reports become one. */
#ifndef TOOLS_MERGE_H
#define TOOLS_MERGE_H

#include "shim/report/report.h"

/* Merges everything but the call sites, of which a job keeps more than a report can hold. */
void merge_report(struct report *sum, const struct report *report);
/* Adds a site's counts to `sum` and returns true, if both are the same call stack. */
bool merge_site(struct site *sum, const struct site *site);

#endif

/*
 * Writes a report as JSON, for scripts. docs/reports.md describes every key. The text must have ESCAPE_JSON.
 *
 * This module owns no state, takes no lock and allocates nothing. It may be called anywhere.
 */
#ifndef SHIM_REPORT_AS_JSON_H
#define SHIM_REPORT_AS_JSON_H

#include "base/text.h"
#include "shim/report/report.h"

void report_json(const struct report *report, struct text *text);
/* Leaves out the outer braces, so that the caller can add keys. */
void report_json_members(const struct report *report, struct text *text);

#endif

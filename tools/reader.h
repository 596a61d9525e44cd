/* Reads a JSON report. Keys that it does not know are ignored, and counters that a report lacks are zero. */
#ifndef TOOLS_READER_H
#define TOOLS_READER_H

#include "shim/report/report.h"

enum { LARGEST_REPORT = 1024 * 1024 };

/* Each returns false after adding to `why` words that continue the file's name: "is empty". */
bool report_parse(const char *data, size_t length, struct report *report, struct text *why);
bool report_load(const char *path, struct report *report, struct text *why);

#endif

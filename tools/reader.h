/* Reads a JSON report. Keys that it does not know are ignored, and counters that a report lacks are zero. */
#ifndef TOOLS_READER_H
#define TOOLS_READER_H

#include "base/text.h"
#include "shim/report/report.h"

enum { LARGEST_REPORT = 1024 * 1024 };

/* On failure each returns false, and adds to `why` words to follow the file's name, such as "is empty". */
bool report_parse(const char *data, size_t length, struct report *report, struct text *why);
bool report_load(const char *path, struct report *report, struct text *why);

#endif

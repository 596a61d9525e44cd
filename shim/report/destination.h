/* The file that FIMRC_STATS names. Program context, one caller at a time, with cancellation off. */
#ifndef SHIM_REPORT_DESTINATION_H
#define SHIM_REPORT_DESTINATION_H

#include "shim/report/report.h"

/* Works out the name for this process now, before the program can change its directory. */
void destination_choose(const char *pattern, const struct report *report);
bool destination_wants_json(void);

/* The file appears whole or not at all, and never in place of another process's. A failure gets one line. */
void destination_write(const struct text *text);

#endif

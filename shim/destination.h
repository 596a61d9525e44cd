/* The file that FIMRC_STATS names. The caller holds `report_lock`. Program context, with cancellation off. */
#ifndef SHIM_DESTINATION_H
#define SHIM_DESTINATION_H

#include "base/text.h"
#include "shim/report/report.h"

/* Works out the name for this process now, before the program can change its directory. */
void destination_choose(const char *pattern, const struct report *report);
bool destination_wants_json(void);

/* The file appears whole or not at all, and never in place of another process's. A failure gets one line. */
void destination_write(const struct text *text);

#endif

/* Source lines for call sites, through elfutils. */
#ifndef TOOLS_LINES_H
#define TOOLS_LINES_H

#include "shim/report/report.h"

/* Leaves a frame as it is if its module is gone, has been rebuilt or has no debug information. */
void lines_add(struct report *report);

#endif

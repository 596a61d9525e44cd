/* FIMRC_SITES: the call stacks behind misses. Program context, with no lock of fimrc's held. */
#ifndef SHIM_REPORT_SITES_H
#define SHIM_REPORT_SITES_H

#include <stdint.h>

struct report;

/* Loads libunwind, or says once that it cannot. */
void sites_start(void);
/* After each miss. Unwinds on a stack of its own, keeps errno and cannot be cancelled. */
void sites_record(uint64_t provider_ns);

/* Puts the sites with the most misses into the report. */
void sites_collect(struct report *report);
void sites_forked(void);

#endif

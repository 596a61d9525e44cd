/*
 * FIMRC_SITES, which records the call stacks behind misses. `sites_lock` guards the record, and the loader's
 * lock is taken under it, so the caller must hold none of ours. Program context.
 */
#ifndef SHIM_CORE_SITES_H
#define SHIM_CORE_SITES_H

#include <stdint.h>

struct report;

/* Loads libunwind, or says once that it cannot. */
void sites_start(void);
/* Call it after each miss. It unwinds on a stack of its own, keeps errno and cannot be cancelled. */
void sites_record(uint64_t provider_ns);
/* Puts the sites with the most misses into the report. */
void sites_collect(struct report *report);

#endif

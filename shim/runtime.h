/* Start-up, fork and exit, and the limits that follow from the host. Program context. */
#ifndef SHIM_RUNTIME_H
#define SHIM_RUNTIME_H

#include "cache/cache.h"

/* Reads the options, the first time. False if fimrc is to stay out of this process. */
bool runtime_enabled(void);
/* For each fabric or verbs device that is opened. False if there is no memory for the table. */
bool runtime_start(void);
/* Before a real registration: a forked child that goes on registering gets a table and a report of its own.
 */
void runtime_resume(void);
/* Whether the table exists. Any context. */
bool runtime_started(void);

/* limits.c */
uint32_t limits_capacity(void);
void limits_start(void);
/* A device that allows `count` registrations is in use. */
void limits_note_device(uint64_t count);
uint64_t limits_max_bytes(void);
uint64_t limits_max_regions(void);
uint64_t limits_memlock(void); /* UINT64_MAX where none applies */
/* The most that a registration may grow to by widening or merging. */
uint64_t limits_widest(bool pins);

#endif

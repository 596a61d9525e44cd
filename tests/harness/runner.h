/* Inside the runner: main.c chooses and schedules jobs, jobs.c carries one out in a process of its own. */
#ifndef TESTS_HARNESS_RUNNER_H
#define TESTS_HARNESS_RUNNER_H

#include "tests/harness/harness.h"

enum verdict { PASSED, FAILED, SKIPPED, VERDICTS };

struct job {
    char *name; /* suite/test/row@place */
    const struct test *test;
    int row;
    enum place place;
    char *executable; /* for a unit test, in place of the three above */
};

/* Call once, before any job is forked. */
void start_tally(void);
long tally(enum verdict verdict);
bool skips_are_forbidden(void);
/* Prints and counts one result. */
void record(enum verdict verdict, const char *name, const char *detail);

void run_job(const struct job *job);
/* Boots the emulated machine once and has the runner inside it do these jobs. */
void run_in_machine(const struct job *jobs, size_t count);

#endif

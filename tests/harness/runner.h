/* Inside the runner: main.c chooses and schedules jobs, jobs.c carries one out in a process of its own. */
#ifndef TESTS_HARNESS_RUNNER_H
#define TESTS_HARNESS_RUNNER_H

#include "tests/harness/harness.h"

enum verdict { PASSED, FAILED, SKIPPED, VERDICTS };

/* One place with one release. */
struct site {
    enum place place;
    const char *suffix;
    const char *release; /* NULL for the system's libfabric and for $LIBFABRIC2 */
};

/* The last has no place. */
extern const struct site sites[];
/*
 * Where a test has the releases in between, the sample takes one of those and of its other EFA places for
 * each row, and always the same one.
 */
bool is_in_sample(const struct test *test, size_t row, const struct site *site);
/* Sets this process's environment and `place`. Returns why the site cannot be used here, or NULL. */
const char *enter_site(const struct site *site);

struct job {
    char *name; /* suite/test/row@place */
    const struct test *test;
    int row;
    const struct site *site;
    char *executable; /* for a unit test, in place of the test and its row */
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

/* A job holds the reports of many processes: their sum, and how the processes differ. */
#ifndef TOOLS_JOB_H
#define TOOLS_JOB_H

#include "tools/measure.h"

enum { MOST_OUTLIERS = 10 };
/* The size of a text that can hold a job in any form of output. */
enum { JOB_OUTPUT_SIZE = 4 * REPORT_OUTPUT_SIZE };

/* All that is kept of one report. */
struct process {
    char *file, *host;
    uint64_t rank, pid;
    uint64_t measures[MEASURE_COUNT];
};

struct spread {
    uint64_t least, median, most;
};

struct outlier {
    const struct process *process;
    enum measure measure;
};

struct job {
    struct report sum;
    struct process *processes;
    size_t count, capacity;
    struct site *sites;
    size_t site_count;

    /* job_finish() fills these, and also puts the processes in order of rank. */
    struct spread spreads[MEASURE_COUNT];
    struct outlier outliers[MOST_OUTLIERS]; /* The worst comes first. */
    size_t outliers_shown, outliers_found;
};

struct job *job_new(void);
void job_add(struct job *job, const struct report *report, const char *file);
/* Call this after the last job_add(), of which there must have been at least one. */
void job_finish(struct job *job);
void job_free(struct job *job);

#endif

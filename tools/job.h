/* The reports of many processes: their sum, and how the processes differ. */
#ifndef TOOLS_JOB_H
#define TOOLS_JOB_H

#include "shim/quantity.h"
#include "shim/report/report.h"

enum measure { MEASURE_HIT_RATE, MEASURE_REQUESTS, MEASURE_REAL, MEASURE_TIME, MEASURE_PEAK, MEASURE_COUNT };
enum { WHOLE_RATE = 1000000, MOST_OUTLIERS = 10 };
#define UNMEASURED UINT64_MAX /* the hit rate of a process that made no request */

extern const struct counter_name measure_names[MEASURE_COUNT];
struct words measure_words(enum measure measure, uint64_t value);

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

    /* From job_finish(), which also puts the processes in order of rank. */
    struct spread spreads[MEASURE_COUNT];
    struct outlier outliers[MOST_OUTLIERS]; /* the worst first */
    size_t outliers_shown, outliers_found;
};

struct job *job_new(void);
void job_add(struct job *job, const struct report *report, const char *file);
/* Needs at least one report. */
void job_finish(struct job *job);
void job_free(struct job *job);

void process_text(const struct process *process, struct text *text);
void outlier_text(const struct job *job, const struct outlier *outlier, struct text *text);

/* The three forms of output. Each needs a text of JOB_OUTPUT_SIZE with the escape for its form. */
enum { JOB_OUTPUT_SIZE = 4 * REPORT_OUTPUT_SIZE };
void job_text(const struct job *job, struct text *text);
void job_json(const struct job *job, struct text *text);
void job_html(const struct job *job, struct text *text);

#endif

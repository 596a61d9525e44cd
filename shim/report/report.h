/*
 * A report holds one process's figures, or those of several merged, and the estimate of time saved. The
 * library and the command share it. shim/report/as_text.h and shim/report/as_json.h write it out.
 *
 * This module owns no state, takes no lock and allocates nothing. It may be called anywhere.
 */
#ifndef SHIM_REPORT_REPORT_H
#define SHIM_REPORT_REPORT_H

#include "shim/config/option_table.h"
#include "shim/report/snapshot.h"

/* Adding a key keeps the format. Changing a key's meaning or type raises it. */
enum { REPORT_FORMAT = 1 };
enum {
    REPORT_SITES = 10,
    SITE_FRAMES = 4,
    REPORT_NAME_SIZE = 256,
    REPORT_PATH_SIZE = 512,
    BUILD_ID_SIZE = 65
};
/* The size of the largest written report, with every name at its longest and every byte escaped. */
enum { REPORT_OUTPUT_SIZE = 512 * 1024 };
#define NO_RANK UINT64_MAX

struct frame {
    char module[REPORT_PATH_SIZE];
    char build_id[BUILD_ID_SIZE];
    uint64_t offset;                 /* Of the call, as addr2line takes it. */
    char function[REPORT_NAME_SIZE]; /* Empty where the module is stripped. */
    char source[REPORT_NAME_SIZE];   /* "file:line", which only the command finds. */
};

/* A call stack from which the program registered memory. */
struct site {
    uint64_t misses, ns;
    uint32_t depth;
    struct frame frames[SITE_FRAMES]; /* The innermost comes first. */
};

/* A merged report holds the sums, the largest of each peak and limit, and the first process's options. */
struct report {
    char program[REPORT_NAME_SIZE], host[REPORT_NAME_SIZE];
    uint64_t pid, rank, processes;
    uint64_t elapsed_ns; /* Since the first fabric was opened. */
    bool final;          /* The report was written at exit. */
    uint64_t saved_ns, cost_ns;
    struct options options;
    bool option_varies[OPTION_COUNT];
    struct snapshot figures;
    uint32_t site_count;
    struct site sites[REPORT_SITES];
};

/* Whether any domain that had requests passes the test. */
bool report_any_domain(const struct report *report, bool (*test)(const struct domain_row *));
/* Whether any domain that had requests pins memory. */
bool report_pins(const struct report *report);
/* Whether any domain that had requests has a cache of its own. */
bool report_has_own_cache(const struct report *report);
/* Whether every process had the default for this row of the option table. */
bool report_option_is_default(const struct report *report, size_t option);

/* Sets saved_ns and cost_ns from one process's figures. */
void report_estimate(struct report *report);

#endif
